---
# The pods alternate, so the table's order is not the inventory's.
servers:
  - {hardware: a3, super_pod: 7}
  - {hardware: a3, super_pod: 2}
  - {hardware: a3, super_pod: 7}
vars:
  ascend_output_dir: "{{ inventory_dir }}/out"
