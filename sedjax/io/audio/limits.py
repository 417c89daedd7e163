"""What a sound may claim. Each limit lies above real use and is checked before allocating."""

from numbers import Real

from sedjax.errors import SedjaxError, UsageError

MIN_SAMPLE_RATE = 100
MAX_SAMPLE_RATE = 1_000_000
MAX_CHANNELS = 64
MAX_DAYS = 31
MAX_GAP_SECONDS = 3600  # a jump in timestamps costs the file nothing, and us that much silence
MAX_MAGNITUDE = 2.0**32  # admits unscaled 32-bit samples, and keeps float32 powers finite
MAX_READ_SAMPLES = 2**30  # held in memory at once: 4 GiB

RATE_RANGE = f"{MIN_SAMPLE_RATE:,} to {MAX_SAMPLE_RATE:,} Hz"


def checked_rate(sample_rate: object) -> int:
    """A caller's sample rate, as an int."""
    if isinstance(sample_rate, Real):
        rate = float(sample_rate)
        if MIN_SAMPLE_RATE <= rate <= MAX_SAMPLE_RATE and rate.is_integer():
            return int(rate)
    raise UsageError(f"sample_rate must be a whole number from {RATE_RANGE}, not {sample_rate!r}")


def check_format(name: str, sample_rate: int, channels: int) -> None:
    if not MIN_SAMPLE_RATE <= sample_rate <= MAX_SAMPLE_RATE:
        raise SedjaxError(f"{name}: its sample rate, {sample_rate:,} Hz, is outside {RATE_RANGE}")
    if not 1 <= channels <= MAX_CHANNELS:
        raise SedjaxError(f"{name}: has {channels} channels; 1 to {MAX_CHANNELS} can be read")


def check_duration(name: str, seconds: float) -> None:
    days = seconds / 86_400
    if days > MAX_DAYS:
        raise SedjaxError(f"{name}: claims to last {days:,.1f} days; the limit is {MAX_DAYS}")
