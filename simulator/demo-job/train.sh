# The demo's job. The playbook up sends this directory to each server.
echo "Server $NODE_RANK of $NNODES has the NPUs $ASCEND_RT_VISIBLE_DEVICES."
exec sleep 120
