# Thirty switches: three hubs and 27 spokes, with a host at each spoke. It needs about 1.5 GB of memory.
#
#   hipwan-lab exec host1 -- ping 198.18.0.27

# They all share this machine's cores, and must not take its pauses for failures.
defaults: {detection: 5s}

switches:
  east: {role: hub}
  west: {role: hub}
  north: {role: hub}
  site1:
  site2:
  site3:
  site4:
  site5:
  site6:
  site7:
  site8:
  site9:
  site10:
  site11:
  site12:
  site13:
  site14:
  site15:
  site16:
  site17:
  site18:
  site19:
  site20:
  site21:
  site22:
  site23:
  site24:
  site25:
  site26:
  site27:

networks:
  plant:
    kind: l2
    ports:
      - interface: lan0
        switch: [
          site1, site2, site3, site4, site5, site6, site7, site8, site9,
          site10, site11, site12, site13, site14, site15, site16, site17, site18,
          site19, site20, site21, site22, site23, site24, site25, site26, site27,
        ]

lab:
  hosts:
    host1: {switch: site1, interface: lan0, address: 198.18.0.1/24}
    host2: {switch: site2, interface: lan0, address: 198.18.0.2/24}
    host3: {switch: site3, interface: lan0, address: 198.18.0.3/24}
    host4: {switch: site4, interface: lan0, address: 198.18.0.4/24}
    host5: {switch: site5, interface: lan0, address: 198.18.0.5/24}
    host6: {switch: site6, interface: lan0, address: 198.18.0.6/24}
    host7: {switch: site7, interface: lan0, address: 198.18.0.7/24}
    host8: {switch: site8, interface: lan0, address: 198.18.0.8/24}
    host9: {switch: site9, interface: lan0, address: 198.18.0.9/24}
    host10: {switch: site10, interface: lan0, address: 198.18.0.10/24}
    host11: {switch: site11, interface: lan0, address: 198.18.0.11/24}
    host12: {switch: site12, interface: lan0, address: 198.18.0.12/24}
    host13: {switch: site13, interface: lan0, address: 198.18.0.13/24}
    host14: {switch: site14, interface: lan0, address: 198.18.0.14/24}
    host15: {switch: site15, interface: lan0, address: 198.18.0.15/24}
    host16: {switch: site16, interface: lan0, address: 198.18.0.16/24}
    host17: {switch: site17, interface: lan0, address: 198.18.0.17/24}
    host18: {switch: site18, interface: lan0, address: 198.18.0.18/24}
    host19: {switch: site19, interface: lan0, address: 198.18.0.19/24}
    host20: {switch: site20, interface: lan0, address: 198.18.0.20/24}
    host21: {switch: site21, interface: lan0, address: 198.18.0.21/24}
    host22: {switch: site22, interface: lan0, address: 198.18.0.22/24}
    host23: {switch: site23, interface: lan0, address: 198.18.0.23/24}
    host24: {switch: site24, interface: lan0, address: 198.18.0.24/24}
    host25: {switch: site25, interface: lan0, address: 198.18.0.25/24}
    host26: {switch: site26, interface: lan0, address: 198.18.0.26/24}
    host27: {switch: site27, interface: lan0, address: 198.18.0.27/24}
