---
ascend_model_config:
ascend_model_host:
ascend_model_dtype:
ascend_model_context_length:
ascend_model_concurrency:
ascend_model_memory_fraction:
ascend_model_tp:
ascend_model_pp:

ascend_plan_npus_per_server:
ascend_plan_memory_gib:
ascend_plan_generation:
ascend_plan_max_servers:
