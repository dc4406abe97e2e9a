# Written by npuops.ascend; edits are overwritten.
apiVersion: v1
kind: ConfigMap
metadata:
  name: rings-config-spore
data:
  hccl.json: |
    {
      "status": "completed",
      "version": "1.2",
      "server_count": "2",
      "server_list": [
        {
          "server_id": "10.0.0.12",
          "host_ip": "10.0.0.12",
          "container_ip": "10.0.0.12",
          "pod_ip": "10.0.0.12",
          "device": [
            {
              "device_id": "4",
              "super_device_id": "4718596",
              "device_ip": "10.20.2.5",
              "rank_id": "0"
            },
            {
              "device_id": "5",
              "super_device_id": "4784133",
              "device_ip": "10.20.2.6",
              "rank_id": "1"
            },
            {
              "device_id": "6",
              "super_device_id": "4980742",
              "device_ip": "10.20.2.7",
              "rank_id": "2"
            },
            {
              "device_id": "7",
              "super_device_id": "5046279",
              "device_ip": "10.20.2.8",
              "rank_id": "3"
            }
          ]
        },
        {
          "server_id": "10.0.0.11",
          "host_ip": "10.0.0.11",
          "container_ip": "10.0.0.11",
          "pod_ip": "10.0.0.11",
          "device": [
            {
              "device_id": "4",
              "super_device_id": "524292",
              "device_ip": "10.20.1.5",
              "rank_id": "4"
            },
            {
              "device_id": "5",
              "super_device_id": "589829",
              "device_ip": "10.20.1.6",
              "rank_id": "5"
            },
            {
              "device_id": "6",
              "super_device_id": "786438",
              "device_ip": "10.20.1.7",
              "rank_id": "6"
            },
            {
              "device_id": "7",
              "super_device_id": "851975",
              "device_ip": "10.20.1.8",
              "rank_id": "7"
            }
          ]
        }
      ],
      "super_pod_list": [
        {
          "super_pod_id": "left",
          "server_list": [
            {
              "server_id": "10.0.0.12"
            }
          ]
        },
        {
          "super_pod_id": "right",
          "server_list": [
            {
              "server_id": "10.0.0.11"
            }
          ]
        }
      ]
    }
