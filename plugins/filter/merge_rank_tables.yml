---
DOCUMENTATION:
  name: merge_rank_tables
  short_description: Join HCCL rank tables into one
  version_added: 0.1.0
  author: The npuops.ascend contributors (!UNKNOWN)
  description:
    - Joins tables of version 1.0 or 1.2, of one server or more, and numbers the ranks from 0.
    - Servers keep the order of their tables and of their old ranks, except that each super pod's servers become adjacent.
    - Keys that HCCL does not know are kept. So are pod ids and SDIDs, which make the result version 1.2.
    - A faulty table, or a server, address or SDID that two tables share, is an error.
  positional: generation, framework
  extends_documentation_fragment:
    - npuops.ascend.table_check
  options:
    _input:
      description: The tables, each a mapping or JSON text.
      type: list
      elements: raw
      required: true

EXAMPLES: |
  - name: Write one table made of two
    npuops.ascend.rank_table:
      path: /data/hccl.json
      table: "{{ query('file', 'first.json', 'second.json') | npuops.ascend.merge_rank_tables }}"

RETURN:
  _value:
    description: The table.
    type: dict
