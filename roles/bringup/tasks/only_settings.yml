---
- name: Discover and plan
  ansible.builtin.import_tasks: plan.yml

- name: Configure the servers
  ansible.builtin.import_tasks: configure.yml

- name: Conclude
  ansible.builtin.import_tasks: conclude.yml
