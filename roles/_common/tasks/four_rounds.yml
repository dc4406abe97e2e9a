---
- name: Begin
  ansible.builtin.import_tasks: begin.yml

- name: Discover
  ansible.builtin.import_tasks: round.yml

- name: Configure
  ansible.builtin.import_tasks: round.yml

- name: Write
  ansible.builtin.import_tasks: round.yml

- name: Read back
  ansible.builtin.import_tasks: round.yml

- name: End
  ansible.builtin.import_tasks: end.yml
