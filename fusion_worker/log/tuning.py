"""The sizes and times that both clients keep to."""

CLIENT_ID = "fusion-worker"

# What a broker may send at once. It always sends one batch, however large, and serves partitions in turn.
FETCH_BYTES = 4 << 20
PARTITION_BYTES = 1 << 20

PUBLISHER_BATCH_BYTES = 256 << 10
# How soon a producer notices added partitions.
METADATA_AGE_SECONDS = 10.0
# How long a failed writer tries to abort, before leaving that to its successor.
ABORT_SECONDS = 0.5
