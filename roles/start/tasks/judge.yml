---
- name: Judge, and wait
  tags: [start]
  block:
    - name: Report
      npuops.ascend._judge_start:
        plan: "{{ _ascend_run.directory }}"
        output_dir: "{{ ascend_output_dir }}"
        wait: "{{ ascend_wait | string | lower }}"
        timeout: "{{ ascend_start_timeout }}"
      register: _ascend_round
      run_once: true # noqa: run-once[task]

    # Not `until`: the first servers would keep every fork, and a failure on any other would go unseen.
    - name: Go on for one more round
      ansible.builtin.include_tasks: round.yml
      when: _ascend_round.continues
