---
# As many_rounds, for a workflow that usually needs a third round. In the loop, that would cost an include on each host.
- name: Begin
  ansible.builtin.import_tasks: begin.yml

- name: Discover
  ansible.builtin.import_tasks: round.yml

- name: Write
  ansible.builtin.import_tasks: round.yml

- name: Act
  ansible.builtin.import_tasks: round.yml

- name: Wait
  ansible.builtin.import_tasks: loop.yml

- name: End
  ansible.builtin.import_tasks: end.yml
