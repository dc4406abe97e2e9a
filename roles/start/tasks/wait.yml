---
# Not `until`: the first servers would keep every fork, and a failure on any other would go unseen.
# The batches grow, since each is one more level of includes, and every level makes Ansible slower.
- name: Wait
  tags: [start]
  block:
    - name: Run a batch of rounds
      ansible.builtin.include_tasks: round.yml
      loop: "{{ range(_ascend_round.batch) | list }}"
      loop_control:
        loop_var: _ascend_turn

    - name: Go on waiting
      ansible.builtin.include_tasks: wait.yml
      when: _ascend_round.continues | default(false)
