---
- name: Manage the operator packages
  tags: [custom_operators]
  ansible.builtin.include_tasks:
    file: packages.yml
    apply: {tags: [custom_operators]}
  when: ascend_operators is truthy and 'kernel_env' not in ansible_skip_tags
