---
- name: Discover and plan
  ansible.builtin.import_tasks: plan.yml

- name: Write
  ansible.builtin.import_tasks: write.yml

- name: Conclude
  ansible.builtin.import_tasks: conclude.yml
