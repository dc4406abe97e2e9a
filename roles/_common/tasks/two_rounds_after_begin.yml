---
- name: Discover
  ansible.builtin.import_tasks: round.yml

- name: Act
  ansible.builtin.import_tasks: round.yml

- name: End
  ansible.builtin.import_tasks: end.yml
