---
# Batches grow, since each is one more level of includes, and every level makes Ansible slower.
- name: Run a batch of rounds
  ansible.builtin.include_tasks: round.yml
  loop: "{{ range(1 + _ascend_run.round // 4) | list }}"
  loop_control:
    loop_var: _ascend_turn

- name: Repeat
  ansible.builtin.import_tasks: loop.yml
