"""How much the service takes on. Together these bound its memory, however many requests arrive at once."""

MAX_BODY_BYTES = 64 << 20
MAX_BATCH_IMAGES = 1000
MAX_SOURCE_LENGTH = 500

SMALL_BODY_BYTES = 64 << 10
"""The server buffers this much for every connection anyway, so a body up to this size never waits for room."""
HELD_BODY_BYTES = 128 << 20
"""While more than this has arrived, longer bodies wait in their senders' buffers, but for one for each thread."""
UPLOAD_SECONDS = 30
"""How long a longer one may take to arrive, apart from any wait for room."""
PACE_BYTES, LAG_SECONDS = 1 << 20, 2
"""While others wait for room, a body that is this far behind so many bytes a second gives up its own."""

SMALL_IMAGE_PIXELS = 64 * 64
"""An image up to this size is judged in less time than a hand-over to a thread takes, unless a pipeline enlarges it."""
JUDGING_THREADS = 2
"""Each holds one large image at a time, whose members the library spreads over the cores."""

WAITING_EVENTS = 10_000
WAITING_EVENT_BYTES = 128 << 20
