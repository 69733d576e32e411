"""How warps wait for each other beyond a block's barriers: mbarriers, cluster barriers and spin-waits."""
