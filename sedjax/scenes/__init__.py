"""Draw a recipe, then render it."""
