"""Where the audio of a WAV file really ends, and the metadata around it."""

import re
import struct
from contextlib import suppress

from sedjax.io.audio.containers import (
    MISCOUNTED,
    UNFINISHED,
    UNKNOWN_SIZE,
    Bytes,
    Chunk,
    Layout,
    Plan,
    is_chunk_name,
)

LAYOUT = Layout(12, "<4sI", b"data")
PLAIN_HEADER = 44  # bytes, which some Frontier Labs recorders count as audio
MAX_PADDING = 4096
MAX_METADATA = 2**16
_PCM = 1
_UNCOMPRESSED = (_PCM, 3, 6, 7, 0xFFFE)  # with float, A-law, mu-law and extensible
_METADATA = re.compile(rb"LIST|guan|wamd|cue |id3 |ID3 |bext|iXML|_PMX")


def plan_wav(file: Bytes) -> Plan:
    chunks: dict[bytes, Chunk] = {}
    for audio in LAYOUT.walk(file, LAYOUT.first):
        if audio.name == LAYOUT.audio:
            break
        chunks[audio.name] = audio
    else:
        return Plan()
    plan, audio = _mend_length(file, audio, chunks.get(b"ds64"))
    if audio.end < file.size and (after := _next_chunk(file, audio)):
        chunks |= {each.name: each for each in _chunks(file, after)}
    if guano := chunks.get(b"guan"):
        plan = plan._replace(guano=file.read(guano.start, min(guano.size, MAX_METADATA)))
    if b"fmt " in chunks:
        encoding, channels, frame_bytes = file.unpack("<HH8xH", chunks[b"fmt "].start)
        if plan.fault and encoding in _UNCOMPRESSED and frame_bytes:
            plan = plan._replace(frames=audio.size // frame_bytes, stop=audio.end < file.size)
        if (encoding, channels, frame_bytes) == (_PCM, 1, 2):
            plan = plan._replace(pcm16=audio)
    return plan


def _mend_length(file: Bytes, audio: Chunk, long_sizes: Chunk | None) -> tuple[Plan, Chunk]:
    """How to read all the audio, and its true extent."""
    stated_size = LAYOUT.stated_size(file)
    # Programs that write to a pipe claim about 2 or 4 GiB.
    placeholder = 0x7FFF_0000 <= audio.size <= 0x8000_0000 or audio.size >= 0xFFFF_0000
    if long_sizes:
        riff_size, size = file.unpack("<QQ", long_sizes.start)
        audio, stated_size = audio._replace(size=size), riff_size + 8
        placeholder = size >= UNKNOWN_SIZE
    is_whole = stated_size == file.size
    if audio.end > file.size:
        overshoots = audio.end - file.size, stated_size - file.size
        counts_header = audio.size == file.size or PLAIN_HEADER in overshoots
        if not (placeholder or is_whole or counts_header):
            file.require(audio.end)
        unfinished = placeholder
    elif _audio_goes_on(file, audio, is_whole):
        unfinished = not audio.size or stated_size < file.size
    else:
        return Plan(), audio
    true = audio._replace(size=_start_of_metadata(file, audio.start) - audio.start)
    # libsndfile stops at the stated length or the end of the file, whichever is first.
    suffices = not placeholder and true.size <= audio.size
    return Plan(suffices, fault=UNFINISHED if unfinished else MISCOUNTED, ignore_length=True), true


def _audio_goes_on(file: Bytes, audio: Chunk, is_whole: bool) -> bool:
    """Whether what follows the audio chunk is more audio, rather than metadata or padding."""
    left = file.size - audio.end
    if not left or _next_chunk(file, audio):
        return False
    if left > MAX_PADDING or (left >= 8 and not audio.size):
        return True
    if is_whole:  # a scrap that its writer counted, unless the audio's size overshoots a chunk
        return _start_of_metadata(file, audio.start) < audio.end
    return left >= 8 and any(file.read(audio.end, left))


def _next_chunk(file: Bytes, audio: Chunk) -> int | None:
    """Where a chunk or a tag begins just after the audio."""
    for position in (audio.end, audio.end + audio.size % 2):  # not every writer pads an odd size
        name, size = struct.unpack(LAYOUT.header, file.read(position, 8).ljust(8, b"\xff"))
        is_known = name[:3] in (b"ID3", b"TAG") or _METADATA.match(name)
        room = file.size - position - 8
        if is_known or size == room > 0 or (is_chunk_name(name) and size < room + 8):
            return position
    return None


def _start_of_metadata(file: Bytes, earliest: int) -> int:
    """Of the chunks that end the file, found without the audio's size. Else the file's end."""
    start = max(earliest, file.size - MAX_METADATA)
    for name in _METADATA.finditer(file.read(start, MAX_METADATA)):
        chunks = _chunks(file, start + name.start())
        if chunks and file.size - chunks[-1].end in (0, 1):
            return start + name.start()
    return file.size


def _chunks(file: Bytes, position: int) -> list[Chunk]:
    chunks = []
    with suppress(struct.error):  # the end of the file
        for chunk in LAYOUT.walk(file, position):
            chunks.append(chunk)
    return chunks
