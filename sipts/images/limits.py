"""How large an input may be. Each limit is far above real use, and is there to stop a decompression bomb."""

from sipts.errors import SiptsError

MAX_PIXELS = 1 << 27
MAX_FILE_BYTES = 1 << 29
MAX_CLUTTER_BYTES = 1 << 25
"""Among other files, a larger one is not even tried unless it is named as an image is."""
MAX_EXPANSION = 200
FREE_EXPANSION_BYTES = 1 << 30
"""Up to this size an archive may expand by any factor, since blank images compress a thousandfold."""

TOO_MANY_PIXELS = f"larger than the limit of {MAX_PIXELS // 10**6} megapixels an image"
TOO_MANY_BYTES = f"larger than the limit of {MAX_FILE_BYTES >> 20} MiB a file"
TOO_MANY_UNNAMED_BYTES = f"larger than the limit of {MAX_CLUTTER_BYTES >> 20} MiB for a file without an image's suffix"


def check_expansion(packed: int, unpacked: int) -> None:
    """Refuse an archive of `packed` bytes that holds `unpacked` bytes, if that is out of all proportion."""
    if unpacked > max(FREE_EXPANSION_BYTES, MAX_EXPANSION * packed):
        raise SiptsError(f"expands to more than {MAX_EXPANSION} times its size, which is the limit for an archive")
