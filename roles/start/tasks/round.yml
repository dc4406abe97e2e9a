---
- name: Wait for one round
  tags: [start]
  # The rest of a batch is skipped, which also empties _ascend_round.
  when: _ascend_round.continues | default(false)
  block:
    - name: Stop the jobs that failed
      npuops.ascend._runs:
        step: stop
        plan: "{{ _ascend_run.directory }}"
        root: "{{ ascend_root }}"
        log_dir: "{{ ascend_log_dir }}"
        grace: "{{ ascend_stop_timeout }}"
      when: _ascend_round.stops

    - name: Wait for the jobs
      npuops.ascend._runs:
        step: watch
        plan: "{{ _ascend_run.directory }}"
        root: "{{ ascend_root }}"
        log_dir: "{{ ascend_log_dir }}"
      when: _ascend_round.waits

    - name: Judge again
      ansible.builtin.import_tasks: judge.yml
