# A load balancer for each address. Point the two names at them once they have addresses.
nodeAddress: nodes.muster.example.com:443
clientAddress: muster.example.com:443
expose:
  nodes:
    type: LoadBalancer
    port: 443
  clients:
    type: LoadBalancer
    port: 443
    loadBalancerSourceRanges: [192.0.2.0/24]
queue:
  retireAfter: 90d # devices that never come back
