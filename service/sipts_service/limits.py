"""How much the service takes on. Together these bound its memory, however many requests arrive at once."""

MAX_BODY_BYTES = 64 << 20
MAX_BATCH_IMAGES = 1000
MAX_SOURCE_LENGTH = 500

SMALL_BODY_BYTES = 64 << 10
"""The server buffers this much for every connection anyway, so a body up to this size never waits for a turn."""
LARGE_BODIES = 4
"""How many longer ones are held at once. The others wait unread, in their senders' buffers."""
UPLOAD_SECONDS = 30
"""How long one may take to arrive once it has its turn, so that a stalled client gives the turn back."""

SMALL_IMAGE_PIXELS = 64 * 64
"""An image up to this size is judged in less time than a hand-over to a thread takes."""
JUDGING_THREADS = 2
"""Each holds one large image at a time, whose members the library spreads over the cores."""

WAITING_EVENTS = 10_000
WAITING_EVENT_BYTES = 128 << 20
