"""The sizes past which input is refused."""

from riskline.domain.errors import InvalidInputError

ROWS_PER_CALL = 10_000
MESSAGE_BYTES = 64 * 1024 * 1024
# Fields and entries in one message, at every depth.
VALUES = 5_000_000
ID_BYTES = 256
FEATURES = 4_096
ATTRIBUTES = 32
ATTRIBUTE_BYTES = 1_024
NOTE_BYTES = 4_096
PAGE_SIZE = 1_000
PARENTS = 10_000
PRICES = 100_000
LIST_ENTRIES = 2_000_000
LIST_URLS = 10
BUNDLE_FILES = 1_000
GRAPH_NODES = 100_000
GRAPH_EDGES = 1_000_000
# Ancestors past this many are left out of an online score, the furthest first.
CONE_NODES = 2_048

GRPC_OPTIONS = (
    ("grpc.max_receive_message_length", MESSAGE_BYTES),
    ("grpc.max_send_message_length", MESSAGE_BYTES),
)


def check_text(field: str, text: str, limit: int = ID_BYTES, *, required: bool = False) -> str:
    """Returns `text` if it can be stored in `field`."""
    if required and (not text or text.isspace()):
        raise InvalidInputError(f"{field} is empty; it is required")
    try:
        size = len(text.encode())
    except UnicodeEncodeError:
        raise InvalidInputError(f"{field} is not UTF-8 text; save it as UTF-8") from None
    if size > limit:
        raise InvalidInputError(f"{field} has {size:,} bytes; the limit is {limit:,}")
    if "\0" in text:
        raise InvalidInputError(f"{field} contains a NUL character; remove it")
    return text


def check_graph(nodes: int, edges: int) -> None:
    if not nodes:
        raise InvalidInputError("the graph has no nodes; give at least one")
    for kind, count, limit in (("nodes", nodes, GRAPH_NODES), ("edges", edges, GRAPH_EDGES)):
        if count > limit:
            raise InvalidInputError(
                f"the graph has more than the limit of {limit:,} {kind}; score it in parts"
            )
