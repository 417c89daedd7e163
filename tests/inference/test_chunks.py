import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from sedjax.features.frontends import Context
from sedjax.inference.chunks import windows

CONTEXTS = st.builds(Context, st.integers(0, 30), st.integers(0, 30), st.integers(1, 8))


@given(st.integers(0, 300), CONTEXTS, st.integers(1, 60), st.lists(st.integers(0, 300)))
@example(0, Context(4, 4, 4), 8, [])
@example(16, Context(4, 4, 4), 8, [16])  # exactly one full window
def test_chunks_tile_the_audio_with_their_context_however_it_is_read(length, context, chunk, cuts):
    audio = np.arange(1, length + 1, dtype=np.float32)
    found = list(windows(np.split(audio, sorted(cuts)), context, chunk))
    np.testing.assert_equal(found, list(windows([audio], context, chunk)))
    assert [window.last for window in found] == [False] * (len(found) - 1) + [True]
    assert_array_equal(np.concatenate([w.audio[w.first : w.stop] for w in found]), audio)
    assert [w.origin + w.advance for w in found[:-1]] == [w.origin for w in found[1:]]
    for window in found:
        assert_array_equal(window.audio[: window.length], audio[window.origin :][: window.length])
        assert not window.audio[window.length :].any()
        assert window.origin % context.stride == window.first % context.stride == 0
        assert window.origin == 0 or window.first >= context.before
        assert window.last or window.length - window.stop >= context.after


def test_a_thousand_lengths_make_a_few_shapes():
    shapes = {
        window.audio.shape
        for length in range(0, 3000, 3)
        for window in windows([np.ones(length, np.float32)], Context(50, 50, 10), 1000)
    }
    assert len(shapes) <= 6
