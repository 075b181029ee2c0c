# muster apply -f examples/fleet.yaml --dry-run
kind: Destination
name: archive
url: file:out/results.jsonl
---
kind: Schedule
name: ports
description: What listens on the network, and which program it is
sql: |
  SELECT p.name, l.address, l.port
  FROM listening_ports l JOIN processes p USING (pid)
  WHERE l.port > 0
every: 15m
splay: 1m
target: os:linux
to: [archive]
---
kind: Schedule
name: accounts
description: Who can sign in, at the start of each node's own working day
statements:
  - label: users
    sql: SELECT uid, username, shell FROM users
  - label: sudo
    sql: SELECT version FROM deb_packages WHERE name = 'sudo'
    discovery:
      - SELECT 1 FROM os_version WHERE platform IN ('debian', 'ubuntu')
weekly: mon-fri 09:00
zone: node
saveEmpty: true
to: [archive]
---
kind: Schedule
name: listeners
description: Finds the nodes that run an SSH server
sql: SELECT port FROM listening_ports WHERE port = 22
every: 1h
---
kind: Schedule
name: ssh-config
description: Runs only where the schedule above found a row
sql: SELECT path, mode, mtime FROM file WHERE path = '/etc/ssh/sshd_config'
daily: "03:00"
zone: Europe/Berlin
target: rows:listeners
rollout: {stages: [1%, 10%, 100%], haltAt: 10%}
