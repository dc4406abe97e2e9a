---
DOCUMENTATION:
  name: rank_table_findings
  short_description: List what is wrong with an HCCL rank table
  version_added: 0.1.0
  author: The npuops.ascend contributors (!UNKNOWN)
  description:
    - Reports everything in a table that HCCL would reject, misread or hang on. It reports bad input too, and never raises.
    - For a file, prefer M(npuops.ascend.rank_table_info), which sees its bytes, name, owner and mode.
  positional: generation, framework
  extends_documentation_fragment:
    - npuops.ascend.table_check
    - npuops.ascend.table_check.circumstances
  options:
    _input:
      description: The table, as a mapping or as JSON text. Only text gives findings with line numbers.
      type: raw
      required: true
    file_name:
      description: The path under which HCCL will open the table.
      type: str

EXAMPLES: |
  - name: Stop at a faulty table
    ansible.builtin.assert:
      that: findings | selectattr('severity', 'eq', 'error') | list == []
      fail_msg: "{{ findings }}"
    vars:
      findings: "{{ lookup('file', 'hccl.json') | npuops.ascend.rank_table_findings(generation='a2') }}"

RETURN:
  _value:
    description: The findings, as M(npuops.ascend.rank_table_info) gives them.
    type: list
    elements: dict
