---
- name: Survey the installed operators
  npuops.ascend._operator_survey:
    root: "{{ ascend_root }}"
    config_dir: "{{ ascend_config_dir }}"
    operator_dir: "{{ ascend_operator_dir }}"
    prune: "{{ ascend_operator_prune }}"
    operators: "{{ ascend_operators }}"
  register: _ascend_operator_survey

- name: Plan the builds and installs
  npuops.ascend._operator_plan:
    output_dir: "{{ ascend_output_dir or 'ascend-out' }}"
  register: _ascend_operator_plan
  run_once: true

# A builder whose build fails stays in the play for its other packages. The next task fails it.
- name: Build the packages
  npuops.ascend._operator_build:
    plan: "{{ _ascend_operator_plan.directory }}"
    root: "{{ ascend_root }}"
    operator_dir: "{{ _ascend_operator_survey.operator_dir }}"
    timeout: "{{ ascend_operator_timeout }}"
    variables: "{{ _ascend_kernel_env.variables }}"
    output_dir: "{{ ascend_output_dir or 'ascend-out' }}"
  register: _ascend_operator_build
  ignore_errors: true

- name: Install the packages
  npuops.ascend._operator_install:
    plan: "{{ _ascend_operator_plan.directory }}"
    root: "{{ ascend_root }}"
    config_dir: "{{ _ascend_operator_survey.config_dir }}"
    operator_dir: "{{ _ascend_operator_survey.operator_dir }}"
    timeout: "{{ ascend_operator_timeout }}"
    prune: "{{ ascend_operator_prune }}"
    files_are_current: "{{ _ascend_operator_survey.files_are_current }}"
