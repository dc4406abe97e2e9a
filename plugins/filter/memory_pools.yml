---
DOCUMENTATION:
  name: memory_pools
  short_description: Check memory pools, and convert them to GE's syntax
  version_added: 0.1.0
  author: The npuops.ascend contributors (!UNKNOWN)
  description:
    - Checks a value of the option C(ge.flowGraphMemMaxSize) as CANN's Graph Engine (GE) does. An error names the pool,
      the rule and the nearest valid value.
    - An empty text gives GE's default, one pool of 10 GiB, written out in bytes.
  options:
    _input:
      description:
        - C(SIZE) or C(SIZE:LIMIT) for each pool, separated by commas, in bytes or with V(B), V(KiB), V(MiB) or V(GiB).
        - Or a list of mappings with C(size) and C(alloc_limit).
        - V(KB), V(MB) and V(GB) are refused as ambiguous, and so is a number that is not text.
      type: raw
      required: true

EXAMPLES: |
  - name: Show the option, 8589934592:2097152,2147483648
    ansible.builtin.debug:
      msg: "{{ ('8GiB:2MiB,2GiB' | npuops.ascend.memory_pools).option }}"

RETURN:
  _value:
    description: C(option) in GE's syntax, C(group_kb), and C(pools), each with C(size_kb) and C(alloc_limit_kb).
    type: dict
