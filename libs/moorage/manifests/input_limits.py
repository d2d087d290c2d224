"""How much input is read. Each limit is well above a dump of 5,000 nodes and 150,000 pods."""

FILE_BYTES = 8 * 2**30
NESTING = 200
# What YAML aliases stand for, written out.
ALIAS_BYTES_PER_OBJECT = 4 * 2**20
ALIAS_BYTES_PER_FILE = 2**30
# Of one object: its copies, replicas or completions.
COPIES = 1_000_000
# In all, with copies and the pods that controllers ask for.
OBJECTS = 2_000_000

TOO_DEEP = f"nested deeper than the limit of {NESTING} levels"
