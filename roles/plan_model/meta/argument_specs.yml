---
# Most types are raw: the planner takes every ordinary spelling, and explains a bad value.
argument_specs:
  main:
    short_description: Say whether a model fits, and how to split it
    description:
      - Prints what P(npuops.ascend.plan_model#filter) answers, and fails if the model does not fit. It changes nothing.
      - It plans for the play's servers, unless O(ascend_plan_npus_per_server) and O(ascend_plan_memory_gib) describe others.
    options:
      ascend_model_config:
        description: The model's C(config.json), or its folder. On the controller, a relative path starts where the command did.
        type: str
      ascend_model_host:
        description: The inventory host on which that path lies. By default the controller.
        type: str
      ascend_model_dtype:
        description: See O(npuops.ascend.plan_model#filter:dtype).
        type: raw
      ascend_model_context_length:
        description: See O(npuops.ascend.plan_model#filter:context_length).
        type: raw
      ascend_model_concurrency:
        description: See O(npuops.ascend.plan_model#filter:concurrency).
        type: raw
      ascend_model_memory_fraction:
        description: See O(npuops.ascend.plan_model#filter:memory_fraction).
        type: raw
      ascend_model_tp:
        description: See O(npuops.ascend.plan_model#filter:tp).
        type: raw
      ascend_model_pp:
        description: See O(npuops.ascend.plan_model#filter:pp).
        type: raw
      ascend_plan_npus_per_server:
        description: See O(npuops.ascend.plan_model#filter:npus_per_server).
        type: raw
      ascend_plan_memory_gib:
        description: See O(npuops.ascend.plan_model#filter:memory_gib).
        type: raw
      ascend_plan_generation:
        description: See O(npuops.ascend.plan_model#filter:generation).
        type: raw
      ascend_plan_max_servers:
        description: See O(npuops.ascend.plan_model#filter:max_servers).
        type: raw
      ascend_root:
        description: As in the role P(npuops.ascend.discover#role).
        type: str
        default: /
      ascend_host_ip:
        description: As in the role P(npuops.ascend.discover#role).
        type: str
      ascend_tool_timeout:
        description: As in the role P(npuops.ascend.discover#role).
        type: float
        default: 30
