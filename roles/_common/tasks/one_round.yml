---
- name: Begin
  ansible.builtin.import_tasks: begin.yml

- name: Ask the servers
  ansible.builtin.import_tasks: round.yml

- name: End
  ansible.builtin.import_tasks: end.yml
