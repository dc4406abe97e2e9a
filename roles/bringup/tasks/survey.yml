---
- name: Discover
  ansible.builtin.import_role:
    name: npuops.ascend.discover
    tasks_from: survey
