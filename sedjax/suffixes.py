"""What a file's name says that it holds: audio, labels, or nothing of the user's."""

AUDIO_SUFFIXES = (
    *(".wav", ".wave", ".bwf", ".rf64", ".w64", ".aif", ".aiff", ".aifc", ".au", ".caf", ".sph"),
    *(".flac", ".ape", ".wv", ".ogg", ".oga", ".opus", ".mp2", ".mp3", ".m4a", ".m4b", ".aac"),
    *(".ac3", ".amr", ".wma", ".mka", ".weba", ".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm"),
    *(".ogv", ".avi", ".wmv", ".flv", ".mpg", ".mpeg", ".ts", ".mts", ".m2ts"),
)
LABEL_SUFFIXES = (".txt", ".tsv", ".csv", ".json", ".ann")
PARTIAL = ".partial"

# A fixed list, because names hold other dots too: `clip_60.000_70.000`, `take.left`.
_EXTENSIONS = frozenset(suffix[1:] for suffix in (*AUDIO_SUFFIXES, *LABEL_SUFFIXES, ".raw"))
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found")


def without_extension(name: str) -> str:
    """`name` less the extension of an audio, video or label file, if it has one."""
    stem, _, extension = name.rpartition(".")
    return stem if stem and extension.lower() in _EXTENSIONS else name


def is_litter(name: str) -> bool:
    """Hidden files, Office's lock files, our unfinished work, and what drives keep."""
    return name.startswith((".", "~$")) or name.endswith(PARTIAL) or name in _SYSTEM_FOLDERS
