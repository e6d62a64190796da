# Two networks on the same switches stay apart, even where their hosts have the same MACs and addresses.
# The controller spreads the nine spokes over the three hubs; `hipwan status` shows how.

switches:
  north: {role: hub}
  south: {role: hub}
  core:  {role: hub}
  arts:
  biology:
  chemistry:
  dorm:
  gym:
  law:
  library:
  music:
  physics:

networks:
  staff:
    kind: l2
    ports:
      - {switch: [arts, biology, chemistry, dorm, gym, law, library, music, physics], interface: lan0}
  guests:
    kind: l2
    ports:
      - {switch: [arts, dorm, library], interface: lan1}

lab:
  hosts:
    staff-arts:      {switch: arts,      interface: lan0, address: 198.18.0.1/24, mac: "02:00:00:00:00:01"}
    staff-biology:   {switch: biology,   interface: lan0, address: 198.18.0.2/24, mac: "02:00:00:00:00:02"}
    staff-chemistry: {switch: chemistry, interface: lan0, address: 198.18.0.3/24, mac: "02:00:00:00:00:03"}
    staff-dorm:      {switch: dorm,      interface: lan0, address: 198.18.0.4/24, mac: "02:00:00:00:00:04"}
    staff-gym:       {switch: gym,       interface: lan0, address: 198.18.0.5/24, mac: "02:00:00:00:00:05"}
    staff-law:       {switch: law,       interface: lan0, address: 198.18.0.6/24, mac: "02:00:00:00:00:06"}
    staff-library:   {switch: library,   interface: lan0, address: 198.18.0.7/24, mac: "02:00:00:00:00:07"}
    staff-music:     {switch: music,     interface: lan0, address: 198.18.0.8/24, mac: "02:00:00:00:00:08"}
    staff-physics:   {switch: physics,   interface: lan0, address: 198.18.0.9/24, mac: "02:00:00:00:00:09"}
    guest-arts:      {switch: arts,      interface: lan1, address: 198.18.0.1/24, mac: "02:00:00:00:00:01"}
    guest-dorm:      {switch: dorm,      interface: lan1, address: 198.18.0.4/24, mac: "02:00:00:00:00:04"}
    guest-library:   {switch: library,   interface: lan1, address: 198.18.0.7/24, mac: "02:00:00:00:00:07"}
  wan: {delay: 10ms}
