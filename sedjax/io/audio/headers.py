"""Compare what a container promises with what the file holds, and choose its decoder.

libsndfile and FFmpeg both read most cut-off files short without an error. libsndfile notes some in
its log, but the log ends after 2 kB, which a recorder's metadata can fill.
"""

import re
import struct
from collections.abc import Iterator
from contextlib import suppress

from sedjax.io.audio.binary import (
    MAX_CHUNKS,
    MISCOUNTED,
    UNFINISHED,
    UNKNOWN_SIZE,
    Bytes,
    Chunk,
    Layout,
    Plan,
    TruncatedError,
    is_chunk_name,
)
from sedjax.io.audio.flac import plan_flac

MAX_OGG_PAGE = 65_307

_CHUNKED = {
    b"RIFX": Layout(12, ">4sI", b"data"),
    b"FORM": Layout(12, ">4sI", b"SSND"),
    b"caff": Layout(8, ">4sq", b"data", alignment=1, all_in_one=False),
    b"riff": Layout(40, "<4s12xQ", b"data", alignment=8, counted_header=24),
}

_WAV = Layout(12, "<4sI", b"data")
PLAIN_HEADER = 44  # bytes, which some Frontier Labs recorders count as audio
MAX_PADDING = 4096
MAX_METADATA = 2**16
_PCM = 1
_UNCOMPRESSED = (_PCM, 3, 6, 7, 0xFFFE)  # with float, A-law, mu-law and extensible
_METADATA = re.compile(rb"LIST|guan|wamd|cue |id3 |ID3 |bext|iXML|_PMX")


def plan_decoding(file: Bytes) -> Plan:
    """Go by the content, never the file's name. Raises `TruncatedError`."""
    try:
        return _plan(file)
    except struct.error as error:
        raise TruncatedError("it ends inside its header") from error


def _plan(file: Bytes) -> Plan:
    head = file.read(0, 12)
    magic = head[:4]
    if magic in (b"RIFF", b"RF64", b"BW64") and head[8:] == b"WAVE":
        return _plan_wav(file)
    if magic == b"OggS":
        return _plan_ogg(file)
    if magic == b"fLaC":
        return plan_flac(file)
    if magic in _CHUNKED:
        return _plan_chunked(file, _CHUNKED[magic])
    if magic == b".snd":
        start, size = file.unpack(">Ii", 4)  # a size of -1 means up to the end
        file.require(start + size)
    elif magic == b"NIST":
        file.require(_sphere_end(file))
    else:
        file.require(_video_end(file, head))
        return _plan_mp3(file)
    return Plan()


def _plan_chunked(file: Bytes, layout: Layout) -> Plan:
    audio = layout.audio_chunk(file)
    if audio is None or audio.end <= file.size:
        return Plan()
    if audio.size >= UNKNOWN_SIZE:
        return Plan(fault=UNFINISHED)
    if layout.stated_size(file) != file.size:
        file.require(audio.end)
    return Plan(fault=MISCOUNTED)


def _plan_ogg(file: Bytes) -> Plan:
    tail = file.tail(2 * MAX_OGG_PAGE)
    page = tail.rfind(b"OggS\0")
    if page < 0:
        return Plan(libsndfile=False)
    flags, serial, segments = struct.unpack_from("<5xB8xI8xB", tail, page)
    table = page + 27
    end = table + segments + sum(tail[table : table + segments])
    last_page = bool(flags & 4)
    if end > len(tail) or (end < len(tail) and not last_page):
        raise TruncatedError("it ends inside an Ogg page")
    # libsndfile stops after the first of several chained streams.
    return Plan(
        libsndfile=(serial,) == file.unpack("<I", 14), fault="" if last_page else UNFINISHED
    )


def _plan_mp3(file: Bytes) -> Plan:
    """libsndfile is the faster, but stops at a guessed length unless a Xing header has it right."""
    start = 0
    if file.read(0, 3) == b"ID3":
        digits = file.unpack("4B", 6)
        start = 10 + sum(digit << 7 * place for place, digit in enumerate(reversed(digits)))
        file.require(start)
    xing = re.match(rb"(?s)\xff.{12,37}?(?:Xing|Info)\0\0\0[\3\7\13\17]", file.read(start, 48))
    if xing is None:
        return Plan(libsndfile=False)
    (size,) = file.unpack(">4xI", start + xing.end())
    tag = 128 if file.tail(128).startswith(b"TAG") else 0
    file.require(size)  # some encoders count the tags in
    return Plan(libsndfile=start + size + tag == file.size, start=start)


def _sphere_end(file: Bytes) -> int:
    header = file.read(0, 1024)
    sizes = re.findall(rb"(?:sample_count|channel_count|sample_n_bytes) -\w+ (\d+)", header)
    if len(sizes) != 3 or b"shorten" in header:
        return 0
    return len(header) + int(sizes[0]) * int(sizes[1]) * int(sizes[2])


def _video_end(file: Bytes, head: bytes) -> int:
    """Where an MP4, Matroska or AVI file says that it ends; 0 if it doesn't say."""
    if head[4:8] == b"ftyp":
        return max(_mp4_box_ends(file), default=0)
    if head[:4] == b"\x1aE\xdf\xa3":
        return _matroska_end(file)
    if head[:4] == b"RIFF" and head[8:] == b"AVI ":
        return max(file.unpack("<i", 4)[0] + 8, 0)
    return 0


def _mp4_box_ends(file: Bytes) -> Iterator[int]:
    position = 0
    for _ in range(MAX_CHUNKS):
        if position + 16 > file.size:
            return
        size, name, long_size = file.unpack(">I4sQ", position)
        position += long_size if size == 1 else size
        if name in (b"moov", b"moof", b"mdat"):  # phones append trailers that aren't boxes
            yield position


def _matroska_end(file: Bytes) -> int:
    segment = file.read(0, 256).find(b"\x18S\x80g")
    if segment < 0:
        return 0
    # The size's leading zero bits give its width, and all ones mean that it is unknown.
    (first,) = file.unpack("B", segment + 4)
    width = 9 - first.bit_length()
    unknown = 2 ** (7 * width) - 1
    size = int.from_bytes(file.read(segment + 4, width)) & unknown
    return 0 if size == unknown else segment + 4 + width + size


def _plan_wav(file: Bytes) -> Plan:
    """Where the audio really ends, and the metadata around it."""
    chunks: dict[bytes, Chunk] = {}
    for audio in _WAV.walk(file, _WAV.first):
        if audio.name == _WAV.audio:
            break
        chunks[audio.name] = audio
    else:
        return Plan()
    plan, audio = _mend_length(file, audio, chunks.get(b"ds64"))
    if audio.end < file.size and (after := _next_chunk(file, audio)):
        chunks |= {each.name: each for each in _wav_chunks(file, after)}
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
    stated_size = _WAV.stated_size(file)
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
        name, size = struct.unpack(_WAV.header, file.read(position, 8).ljust(8, b"\xff"))
        is_known = name[:3] in (b"ID3", b"TAG") or _METADATA.match(name)
        room = file.size - position - 8
        if is_known or size == room > 0 or (is_chunk_name(name) and size < room + 8):
            return position
    return None


def _start_of_metadata(file: Bytes, earliest: int) -> int:
    """Of the chunks that end the file, found without the audio's size. Else the file's end."""
    start = max(earliest, file.size - MAX_METADATA)
    for name in _METADATA.finditer(file.read(start, MAX_METADATA)):
        chunks = _wav_chunks(file, start + name.start())
        if chunks and file.size - chunks[-1].end in (0, 1):
            return start + name.start()
    return file.size


def _wav_chunks(file: Bytes, position: int) -> list[Chunk]:
    chunks = []
    with suppress(struct.error):  # the end of the file
        for chunk in _WAV.walk(file, position):
            chunks.append(chunk)
    return chunks
