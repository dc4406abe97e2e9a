---
- name: Bring up the jobs
  ansible.builtin.import_playbook: npuops.ascend.bringup
