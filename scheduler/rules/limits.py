"""How large an input may be. Each limit is well above real use.

`MAX_BATCH_COUNT` allocations of `MAX_SIZE` add up to less than 2**53, so that sums of resources are
exact in both int64 and float64.
"""

from datetime import timedelta

MAX_COUNT = 50_000  # allocations of one job, over all its groups
MAX_BATCH_COUNT = 100_000  # the same for a batch job that is no gang
MAX_SIZE = 10**10  # cpu, memory or disk of one node or one allocation
MAX_CORES = 100_000
MAX_DEVICES = 10_000  # of one model on a node, or in one request
MAX_PORT = 65_535
MAX_PRIORITY = 100
MAX_INTEGER = 2**63 - 1
MAX_QUEUE_WEIGHT = 1e9
MAX_DURATION = timedelta(days=36_500)

MAX_NAME_LENGTH = 512  # characters
MAX_RULE_LENGTH = 4_096  # characters of a constraint's side or a cron expression
MAX_TEXT_LENGTH = 2**20  # characters of any other text
MAX_MESSAGE_LENGTH = 2**16  # characters of a report's message or an annotation's value
MAX_ITEMS = 10_000  # entries of a list or mapping of the model
MAX_CRONS = 100
MAX_RETRY_RULES = 100  # in one list
MAX_ERROR_NAMES = 100  # in one report
MAX_MEMORY_FACTOR = 100
MAX_DEPTH = 64  # levels of nesting in carried data

MAX_PAYLOAD_BYTES = 2**20
MAX_RESULT_BYTES = 2**20
MAX_SPEC_BYTES = 8 * 2**20  # a whole job, node or configuration, as JSON, without items
MAX_ITEMS_BYTES = 64 * 2**20  # the items of one job; each is limited as a payload is
