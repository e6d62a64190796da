# One routed network over three hubs and nine spokes. Site N has 198.18.N.0/24 and 2001:db8:N::/64.
# Try `hipwan-lab exec ohio-pc -- ping 2001:db8:9::2`, and meanwhile cut the hub that `hipwan status` shows
# for ohio. It works with the controller stopped too.

switches:
  east:  {role: hub}
  west:  {role: hub}
  north: {role: hub}
  georgia:
  idaho:
  iowa:
  maine:
  nevada:
  ohio:
  oregon:
  texas:
  utah:

networks:
  office:
    kind: l3
    ports:
      - {switch: georgia, interface: lan0, gateways: [198.18.1.1/24, "2001:db8:1::1/64"]}
      - {switch: idaho,   interface: lan0, gateways: [198.18.2.1/24, "2001:db8:2::1/64"]}
      - {switch: iowa,    interface: lan0, gateways: [198.18.3.1/24, "2001:db8:3::1/64"]}
      - {switch: maine,   interface: lan0, gateways: [198.18.4.1/24, "2001:db8:4::1/64"]}
      - {switch: nevada,  interface: lan0, gateways: [198.18.5.1/24, "2001:db8:5::1/64"]}
      - {switch: ohio,    interface: lan0, gateways: [198.18.6.1/24, "2001:db8:6::1/64"]}
      - {switch: oregon,  interface: lan0, gateways: [198.18.7.1/24, "2001:db8:7::1/64"]}
      - {switch: texas,   interface: lan0, gateways: [198.18.8.1/24, "2001:db8:8::1/64"]}
      - {switch: utah,    interface: lan0, gateways: [198.18.9.1/24, "2001:db8:9::1/64"]}
      - {switch: east,    interface: lan0, gateways: [198.18.10.1/24, "2001:db8:10::1/64"]}

lab:
  hosts:
    georgia-pc: {switch: georgia, interface: lan0, address: [198.18.1.2/24, "2001:db8:1::2/64"]}
    idaho-pc:   {switch: idaho,   interface: lan0, address: [198.18.2.2/24, "2001:db8:2::2/64"]}
    iowa-pc:    {switch: iowa,    interface: lan0, address: [198.18.3.2/24, "2001:db8:3::2/64"]}
    maine-pc:   {switch: maine,   interface: lan0, address: [198.18.4.2/24, "2001:db8:4::2/64"]}
    nevada-pc:  {switch: nevada,  interface: lan0, address: [198.18.5.2/24, "2001:db8:5::2/64"]}
    ohio-pc:    {switch: ohio,    interface: lan0, address: [198.18.6.2/24, "2001:db8:6::2/64"]}
    oregon-pc:  {switch: oregon,  interface: lan0, address: [198.18.7.2/24, "2001:db8:7::2/64"]}
    texas-pc:   {switch: texas,   interface: lan0, address: [198.18.8.2/24, "2001:db8:8::2/64"]}
    utah-pc:    {switch: utah,    interface: lan0, address: [198.18.9.2/24, "2001:db8:9::2/64"]}
    east-pc:    {switch: east,    interface: lan0, address: [198.18.10.2/24, "2001:db8:10::2/64"]}
  wan: {delay: 10ms}
