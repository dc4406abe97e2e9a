---
- name: Begin
  ansible.builtin.import_tasks: begin.yml

- name: Ask the servers twice
  ansible.builtin.import_tasks: two_rounds_after_begin.yml
