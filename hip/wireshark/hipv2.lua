-- HIPv2 for Wireshark and tshark: RFC 7401, 7402 and 8046, and hipwan's private numbers.
-- docs/dissector.md lists the fields and warnings.
--
-- It is one file so that installing it is one copy. It uses no bitwise operator and no `//`, which the
-- Lua 5.2 of Wireshark 4.0 lacks.

local hip = Proto("hipv2", "Host Identity Protocol, version 2")
local in_udp = Proto("hipudp", "HIPv2 and ESP in UDP")

local UDP_PORT, IP_PROTOCOL = 10500, 139
local VERSION, HEADER_SIZE, MARKER_SIZE, NO_NEXT_HEADER = 2, 40, 4, 59
local KEEPALIVE = 0xFF -- RFC 3948 §2.3

---- Names ---------------------------------------------------------------------------------------------------

local PACKET_TYPES = {
    [1] = "I1", [2] = "R1", [3] = "I2", [4] = "R2",
    [16] = "UPDATE", [17] = "NOTIFY", [18] = "CLOSE", [19] = "CLOSE_ACK",
    [126] = "MTU_PROBE", [127] = "MTU_ACK",
}
local PARAMETERS = {
    [65] = "ESP_INFO",
    [129] = "R1_COUNTER",
    [193] = "LOCATOR_SET",
    [257] = "PUZZLE",
    [321] = "SOLUTION",
    [385] = "SEQ",
    [449] = "ACK",
    [511] = "DH_GROUP_LIST",
    [513] = "DIFFIE_HELLMAN",
    [579] = "HIP_CIPHER",
    [641] = "ENCRYPTED",
    [705] = "HOST_ID",
    [715] = "HIT_SUITE_LIST",
    [768] = "CERT",
    [832] = "NOTIFICATION",
    [897] = "ECHO_REQUEST_SIGNED",
    [961] = "ECHO_RESPONSE_SIGNED",
    [2049] = "TRANSPORT_FORMAT_LIST",
    [4095] = "ESP_TRANSFORM",
    [44870] = "POST_QUANTUM",
    [44872] = "KEM_PIECE",
    [61505] = "HIP_MAC",
    [61569] = "HIP_MAC_2",
    [61633] = "HIP_SIGNATURE_2",
    [61697] = "HIP_SIGNATURE",
    [63425] = "ECHO_RESPONSE_UNSIGNED",
    [63661] = "ECHO_REQUEST_UNSIGNED",
}
local GROUPS = {
    [3] = "MODP-1536", [4] = "MODP-3072", [11] = "MODP-2048",
    [7] = "P-256", [8] = "P-384", [9] = "P-521", [10] = "SECP160R1",
}
local CIPHERS = { [1] = "NULL", [2] = "AES-128-CBC", [4] = "AES-256-CBC" }
local ESP_SUITES = {
    [1] = "AES-128-CBC-SHA1",
    [7] = "NULL-SHA256",
    [8] = "AES-128-CBC-SHA256",
    [9] = "AES-256-CBC-SHA256",
    [10] = "AES-CCM-8",
    [11] = "AES-CCM-16",
    [12] = "AES-GCM-8",
    [13] = "AES-GCM-16",
    [14] = "AES-CMAC-96",
    [15] = "AES-GMAC",
    [45290] = "ChaCha20-Poly1305",
}
local HIT_SUITES = { [1] = "RSA,DSA/SHA-256", [2] = "ECDSA/SHA-384", [3] = "ECDSA_LOW/SHA-1" }
local ALGORITHMS = { [3] = "DSA", [5] = "RSA", [7] = "ECDSA", [9] = "ECDSA_LOW" }
local CURVES = { [1] = "P-256", [2] = "P-384" }
local DOMAIN_TYPES = { [0] = "none", [1] = "FQDN", [2] = "NAI" }
local NOTICES = {
    [1] = "UNSUPPORTED_CRITICAL_PARAMETER_TYPE",
    [7] = "INVALID_SYNTAX",
    [14] = "NO_DH_PROPOSAL_CHOSEN",
    [15] = "INVALID_DH_CHOSEN",
    [16] = "NO_HIP_PROPOSAL_CHOSEN",
    [17] = "INVALID_HIP_CIPHER_CHOSEN",
    [18] = "NO_ESP_PROPOSAL_CHOSEN",
    [19] = "INVALID_ESP_TRANSFORM_CHOSEN",
    [20] = "UNSUPPORTED_HIT_SUITE",
    [24] = "AUTHENTICATION_FAILED",
    [26] = "CHECKSUM_FAILED",
    [28] = "HIP_MAC_FAILED",
    [32] = "ENCRYPTION_FAILED",
    [40] = "INVALID_HIT",
    [42] = "BLOCKED_BY_POLICY",
    [44] = "RESPONDER_BUSY_PLEASE_RETRY",
    [16384] = "I2_ACKNOWLEDGEMENT",
    [16385] = "NAT_KEEPALIVE",
}
local TRAFFIC_TYPES = { [0] = "signalling and data", [1] = "signalling", [2] = "data" }
local LOCATOR_TYPES = { [0] = "address", [1] = "SPI and address", [2] = "transport address" }
local LOCATOR_KINDS = { [0] = "host", [1] = "server reflexive", [2] = "peer reflexive", [3] = "relayed" }
local KEMS = { [1] = "ML-KEM-768" }
local KEM_PARTS = { [1] = "key", [2] = "ciphertext" }
local CHECKSUM_STATES = { [0] = "bad", [1] = "good", [2] = "unverified" }

local function name_of(names, number)
    return names[number] or string.format("%d", number)
end

---- Rules ---------------------------------------------------------------------------------------------------

-- RFC 7401 §5.3 and RFC 7402 §5.2.1. Of an inner list, any one will do.
local MANDATORY = {
    I1 = { "DH_GROUP_LIST" },
    R1 = {
        "PUZZLE", "DH_GROUP_LIST", "DIFFIE_HELLMAN", "HIP_CIPHER", "HOST_ID", "HIT_SUITE_LIST",
        "TRANSPORT_FORMAT_LIST", "ESP_TRANSFORM", "HIP_SIGNATURE_2",
    },
    I2 = {
        "ESP_INFO", "SOLUTION", "DIFFIE_HELLMAN", "HIP_CIPHER", { "HOST_ID", "ENCRYPTED" },
        "TRANSPORT_FORMAT_LIST", "ESP_TRANSFORM", "HIP_MAC", "HIP_SIGNATURE",
    },
    R2 = { "ESP_INFO", "HIP_MAC_2", "HIP_SIGNATURE" },
    UPDATE = { { "SEQ", "ACK" }, "HIP_MAC", "HIP_SIGNATURE" },
    NOTIFY = { "NOTIFICATION", "HIP_SIGNATURE" },
    CLOSE = { "ECHO_REQUEST_SIGNED", "HIP_MAC", "HIP_SIGNATURE" },
    CLOSE_ACK = { "ECHO_RESPONSE_SIGNED", "HIP_MAC", "HIP_SIGNATURE" },
    MTU_PROBE = { "ECHO_REQUEST_UNSIGNED" },
    MTU_ACK = { "ECHO_RESPONSE_UNSIGNED" },
}
local REPEATABLE = {
    CERT = true, NOTIFICATION = true, ECHO_REQUEST_UNSIGNED = true, ECHO_RESPONSE_UNSIGNED = true,
}
-- The size of RHASH, by the first four bytes of the responder's HIT.
local HASH_SIZES = { [0x20010021] = 32, [0x20010022] = 48, [0x20010023] = 20 }
local COORDINATE_SIZES = { ["P-256"] = 32, ["P-384"] = 48 }
local AES_BLOCK_SIZE = 16

---- Fields and warnings -------------------------------------------------------------------------------------

-- Both are keyed by their filter name, less "hipv2.".
local fields, experts = {}, {}

local function field(make, name, ...)
    fields[name] = make("hipv2." .. name, ...)
end

local u8, u16, u32, u64 = ProtoField.uint8, ProtoField.uint16, ProtoField.uint32, ProtoField.uint64
local bytes, flag, ipv6, DEC, HEX = ProtoField.bytes, ProtoField.bool, ProtoField.ipv6, base.DEC, base.HEX

field(u8, "next_header", "Next header", DEC, { [NO_NEXT_HEADER] = "none" })
field(u8, "header_length", "Header length", DEC)
field(u8, "type", "Packet type", DEC, PACKET_TYPES, 0x7F)
field(u8, "version", "Version", DEC, nil, 0xF0)
field(u16, "checksum", "Checksum", HEX)
field(u8, "checksum.status", "Checksum status", DEC, CHECKSUM_STATES)
field(u16, "controls", "Controls", HEX)
field(flag, "controls.anonymous", "Anonymous", 16, nil, 0x0001)
field(ipv6, "sender", "Sender's HIT")
field(ipv6, "receiver", "Receiver's HIT")
field(ipv6, "hit", "Either HIT")
field(bytes, "trailer", "Data after the packet")

field(ProtoField.none, "parameter", "Parameter")
field(u16, "parameter.type", "Type", DEC, PARAMETERS)
field(flag, "parameter.critical", "Critical", 16, nil, 0x0001)
field(u16, "parameter.length", "Length", DEC)
field(bytes, "parameter.contents", "Contents")
field(bytes, "parameter.padding", "Padding")
field(bytes, "reserved", "Reserved")

field(u16, "esp_info.keymat_index", "KEYMAT index", DEC)
field(u32, "esp_info.old_spi", "Old SPI", HEX)
field(u32, "esp_info.new_spi", "New SPI", HEX)
field(u64, "r1_counter", "Generation", DEC)
field(ProtoField.none, "locator", "Locator")
field(u8, "locator.traffic", "Traffic type", DEC, TRAFFIC_TYPES)
field(u8, "locator.type", "Locator type", DEC, LOCATOR_TYPES)
field(u8, "locator.length", "Length in words", DEC)
field(flag, "locator.preferred", "Preferred", 8, nil, 0x01)
field(u32, "locator.lifetime", "Lifetime in seconds", DEC)
field(u16, "locator.port", "Port", DEC)
field(u8, "locator.protocol", "Protocol", DEC, { [17] = "UDP" })
field(u8, "locator.kind", "Kind", DEC, LOCATOR_KINDS)
field(u32, "locator.priority", "Priority", DEC)
field(u32, "locator.spi", "SPI", HEX)
field(ipv6, "locator.address", "Address")
field(ProtoField.ipv4, "locator.ipv4", "IPv4 address")
field(u8, "puzzle.k", "Difficulty #K", DEC)
field(u8, "puzzle.lifetime", "Lifetime", DEC)
field(bytes, "puzzle.opaque", "Opaque")
field(bytes, "puzzle.i", "Random #I")
field(bytes, "puzzle.j", "Solution #J")
field(u32, "seq", "Update ID", DEC)
field(u32, "ack", "Acknowledged update ID", DEC)
field(u8, "dh.offered", "Offered group", DEC, GROUPS)
field(u8, "dh.group", "Group", DEC, GROUPS)
field(u16, "dh.length", "Public value length", DEC)
field(bytes, "dh.value", "Public value")
field(u16, "cipher", "Cipher", DEC, CIPHERS)
field(bytes, "encrypted.iv", "IV")
field(bytes, "encrypted.data", "Encrypted parameters")
field(u16, "host_id.length", "Host identity length", DEC)
field(u16, "host_id.domain_type", "Domain identifier type", DEC, DOMAIN_TYPES, 0xF000)
field(u16, "host_id.domain_length", "Domain identifier length", DEC, nil, 0x0FFF)
field(u16, "host_id.algorithm", "Algorithm", DEC, ALGORITHMS)
field(bytes, "host_id.key", "Host identity")
field(u16, "host_id.curve", "Curve", DEC, CURVES)
field(bytes, "host_id.x", "x")
field(bytes, "host_id.y", "y")
field(u16, "host_id.exponent_length", "Exponent length", DEC)
field(bytes, "host_id.exponent", "Exponent")
field(bytes, "host_id.modulus", "Modulus")
field(ProtoField.string, "host_id.domain", "Domain identifier")
field(u8, "hit_suite", "HIT suite", DEC, HIT_SUITES, 0xF0)
field(u16, "notification.type", "Message type", DEC, NOTICES)
field(bytes, "notification.data", "Data")
field(bytes, "echo.request", "Echo request")
field(bytes, "echo.response", "Echo response")
field(u16, "transport_format", "Transport format", DEC, PARAMETERS)
field(u16, "esp_suite", "ESP suite", DEC, ESP_SUITES)
field(u8, "post_quantum.flags", "Flags", HEX)
field(flag, "post_quantum.required", "Required", 8, nil, 0x01)
field(u8, "post_quantum.kem", "KEM", DEC, KEMS)
field(u8, "kem_piece.kem", "KEM", DEC, KEMS)
field(u8, "kem_piece.part", "Part", DEC, KEM_PARTS)
field(u16, "kem_piece.offset", "Offset", DEC)
field(bytes, "kem_piece.data", "Piece")
field(bytes, "mac", "HMAC")
field(u16, "signature.algorithm", "Algorithm", DEC, ALGORITHMS)
field(bytes, "signature", "Signature")
hip.fields = fields

local function warning(name, summary, group, severity)
    experts[name] = ProtoExpert.new("hipv2." .. name, summary, group, severity or expert.severity.WARN)
end

warning("bad_length", "A length does not fit", expert.group.MALFORMED)
warning("bad_padding", "Padding is not zero", expert.group.PROTOCOL)
warning("bad_order", "A parameter is out of order", expert.group.PROTOCOL)
warning("repeated", "A parameter is repeated", expert.group.PROTOCOL)
warning("missing", "A mandatory parameter is missing", expert.group.PROTOCOL)
warning("unknown_critical", "A critical parameter is unknown", expert.group.PROTOCOL)
warning("unknown_type", "The packet type is unknown", expert.group.PROTOCOL)
warning("bad_checksum", "The checksum is wrong", expert.group.CHECKSUM)
warning("partial", "Only part of the packet is here", expert.group.UNDECODED, expert.severity.NOTE)
hip.experts = experts

local marker_field = ProtoField.bytes("hipudp.marker", "Zero marker")
local keepalive_field = ProtoField.none("hipudp.keepalive", "NAT keepalive")
in_udp.fields = { marker_field, keepalive_field }

local function warn(item, name, text, ...)
    item:add_proto_expert_info(experts[name], string.format(text, ...))
end

---- Reading within bounds -----------------------------------------------------------------------------------

-- Reads fields from a stretch of a buffer into a tree. A read past the end adds nothing, yields 0 or nil and
-- marks the reader as a misfit, so that no decoder needs a check of its own.
local Reader = {}
Reader.__index = Reader

local function new_reader(tvb, offset, size, tree)
    return setmetatable({ tvb = tvb, offset = offset, left = size, tree = tree, misfit = false }, Reader)
end

function Reader:take(size)
    if size > self.left then
        self.misfit, self.left = true, 0
    elseif size > 0 then
        self.offset, self.left = self.offset + size, self.left - size
        return self.tvb(self.offset - size, size)
    end
    return nil
end

function Reader:bytes(name, size)
    local range = self:take(size)
    return range, range and self.tree:add(fields[name], range)
end

-- One byte at least.
function Reader:rest(name)
    local range = self:bytes(name, math.max(self.left, 1))
    return range and range:len() or 0
end

-- `also` is a second field in the same bytes.
function Reader:number(name, size, also)
    local range, item = self:bytes(name, size)
    if range and also then
        self.tree:add(fields[also], range)
    end
    return range and range:uint() or 0, item
end

-- One number at least, to the end. Returns them as text.
function Reader:list(name, size, names, unit)
    local found = {}
    repeat
        local number, item = self:number(name, size)
        if item then
            found[#found + 1] = name_of(names, math.floor(number / (unit or 1)))
        end
    until self.left == 0
    return table.concat(found, " ")
end

function Reader:fits()
    return not self.misfit and self.left == 0
end

-- Has `decode` read the next `size` bytes, under an item of their own.
function Reader:nested(name, size, decode)
    local start = self.offset
    local range, item = self:bytes(name, size)
    if not range then
        self.misfit = true
        return nil
    end
    local inner = new_reader(self.tvb, start, size, item)
    local summary = decode(inner)
    self.misfit = self.misfit or not inner:fits()
    return summary
end

---- Parameters ----------------------------------------------------------------------------------------------

-- Each takes a reader of the contents and what is known of the packet, and may return a summary.
local decoders = {}

function decoders.ESP_INFO(reader)
    reader:bytes("reserved", 2)
    reader:number("esp_info.keymat_index", 2)
    local old, new = reader:number("esp_info.old_spi", 4), reader:number("esp_info.new_spi", 4)
    return (old == 0 and "" or string.format("0x%08x->", old)) .. string.format("0x%08x", new)
end

function decoders.R1_COUNTER(reader)
    reader:bytes("reserved", 4)
    local range = reader:bytes("r1_counter", 8)
    return range and tostring(range:uint64())
end

local function read_address(reader)
    local range = reader:bytes("locator.address", 16)
    if range and range:range(0, 12):bytes():tohex() == "00000000000000000000FFFF" then
        reader.tree:add(fields["locator.ipv4"], range:range(12, 4))
        return tostring(range:range(12, 4):ipv4())
    end
    -- Wireshark 4.0 cannot make an IPv6 address of a range, but it can of text.
    local groups = range and range:bytes():tohex():gsub("....", ":%0")
    return groups and tostring(Address.ipv6(groups:sub(2)))
end

-- RFC 8046 §4, and RFC 9028 §5.7 for type 2.
local function read_locator(reader)
    reader:number("locator.traffic", 1)
    local kind = reader:number("locator.type", 1)
    reader:number("locator.length", 1)
    reader:number("locator.preferred", 1)
    reader:number("locator.lifetime", 4)
    if not LOCATOR_TYPES[kind] then
        reader:bytes("parameter.contents", reader.left)
        return nil
    end
    if kind == 2 then
        reader:number("locator.port", 2)
        reader:number("locator.protocol", 1)
        reader:number("locator.kind", 1)
        reader:number("locator.priority", 4)
    end
    if kind ~= 0 then
        reader:number("locator.spi", 4)
    end
    return read_address(reader)
end

function decoders.LOCATOR_SET(reader)
    local addresses = {}
    while reader.left > 0 do
        local words = reader.left > 2 and reader.tvb(reader.offset + 2, 1):uint() or 0
        addresses[#addresses + 1] = reader:nested("locator", 8 + 4 * words, read_locator)
    end
    return table.concat(addresses, " ")
end

function decoders.PUZZLE(reader, packet)
    local difficulty = reader:number("puzzle.k", 1)
    local lifetime, item = reader:number("puzzle.lifetime", 1)
    if item then
        item:append_text(string.format(" (%g s)", 2 ^ (lifetime - 32)))
    end
    reader:bytes("puzzle.opaque", 2)
    reader:bytes("puzzle.i", packet.sender_hash_size or reader.left)
    return string.format("%d", difficulty)
end

function decoders.SOLUTION(reader, packet)
    local difficulty = reader:number("puzzle.k", 1)
    reader:bytes("reserved", 1)
    reader:bytes("puzzle.opaque", 2)
    local size = packet.receiver_hash_size or math.floor(reader.left / 2)
    reader:bytes("puzzle.i", size)
    reader:bytes("puzzle.j", size)
    return string.format("%d", difficulty)
end

function decoders.SEQ(reader)
    return string.format("%d", (reader:number("seq", 4)))
end

function decoders.ACK(reader)
    return reader:list("ack", 4, {})
end

function decoders.DH_GROUP_LIST(reader)
    return reader:list("dh.offered", 1, GROUPS)
end

function decoders.DIFFIE_HELLMAN(reader)
    local group = reader:number("dh.group", 1)
    reader:bytes("dh.value", (reader:number("dh.length", 2)))
    return name_of(GROUPS, group)
end

function decoders.HIP_CIPHER(reader)
    return reader:list("cipher", 2, CIPHERS)
end

function decoders.ENCRYPTED(reader, packet)
    reader:bytes("reserved", 4)
    if packet.summaries.HIP_CIPHER == "NULL" then
        reader:rest("encrypted.data")
    else
        reader:bytes("encrypted.iv", AES_BLOCK_SIZE)
        reader.misfit = reader:rest("encrypted.data") % AES_BLOCK_SIZE ~= 0 or reader.misfit
    end
end

local key_decoders = {}

-- RFC 3110 §2.
function key_decoders.RSA(reader)
    local size = reader:number("host_id.exponent_length", 1)
    reader:bytes("host_id.exponent", size > 0 and size or (reader:number("host_id.exponent_length", 2)))
    return string.format("RSA-%d", 8 * reader:rest("host_id.modulus"))
end

function key_decoders.ECDSA(reader)
    local curve = name_of(CURVES, (reader:number("host_id.curve", 2)))
    local size = COORDINATE_SIZES[curve] or math.floor(reader.left / 2)
    reader:bytes("host_id.x", size)
    reader:bytes("host_id.y", size)
    return "ECDSA " .. curve
end

function decoders.HOST_ID(reader)
    local size = reader:number("host_id.length", 2)
    local domain_size = reader:number("host_id.domain_type", 2, "host_id.domain_length") % 0x1000
    local algorithm = name_of(ALGORITHMS, (reader:number("host_id.algorithm", 2)))
    local summary = reader:nested("host_id.key", size, key_decoders[algorithm] or function(key)
        key:take(key.left)
    end)
    reader:bytes("host_id.domain", domain_size)
    return summary or algorithm
end

function decoders.HIT_SUITE_LIST(reader)
    return reader:list("hit_suite", 1, HIT_SUITES, 0x10)
end

function decoders.NOTIFICATION(reader)
    reader:bytes("reserved", 2)
    local notice = reader:number("notification.type", 2)
    reader:bytes("notification.data", reader.left)
    return name_of(NOTICES, notice)
end

function decoders.TRANSPORT_FORMAT_LIST(reader)
    return reader:list("transport_format", 2, PARAMETERS)
end

function decoders.ESP_TRANSFORM(reader)
    reader:bytes("reserved", 2)
    return reader:list("esp_suite", 2, ESP_SUITES)
end

function decoders.POST_QUANTUM(reader)
    local flags = reader:number("post_quantum.flags", 1, "post_quantum.required")
    return reader:list("post_quantum.kem", 1, KEMS) .. (flags % 2 == 1 and " required" or "")
end

function decoders.KEM_PIECE(reader)
    local kem = name_of(KEMS, (reader:number("kem_piece.kem", 1)))
    local part = name_of(KEM_PARTS, (reader:number("kem_piece.part", 1)))
    local offset = reader:number("kem_piece.offset", 2)
    return string.format("%s %s %d-%d", kem, part, offset, offset + reader:rest("kem_piece.data") - 1)
end

function decoders.HIP_MAC(reader)
    reader:rest("mac")
end

function decoders.HIP_SIGNATURE(reader)
    local algorithm = reader:number("signature.algorithm", 2)
    reader:rest("signature")
    return name_of(ALGORITHMS, algorithm)
end

local function opaque(name)
    return function(reader)
        reader:bytes(name, reader.left)
    end
end

decoders.HIP_MAC_2, decoders.HIP_SIGNATURE_2 = decoders.HIP_MAC, decoders.HIP_SIGNATURE
decoders.ECHO_REQUEST_SIGNED = opaque("echo.request")
decoders.ECHO_REQUEST_UNSIGNED = opaque("echo.request")
decoders.ECHO_RESPONSE_SIGNED = opaque("echo.response")
decoders.ECHO_RESPONSE_UNSIGNED = opaque("echo.response")

-- The parameters whose summary also goes in the Info column, and its label there.
local INFO_LABELS = {
    ESP_INFO = "SPI", LOCATOR_SET = "locator", PUZZLE = "K", SEQ = "seq", ACK = "ack",
    DIFFIE_HELLMAN = "DH", NOTIFICATION = "notice", POST_QUANTUM = "PQ", KEM_PIECE = "piece",
}
-- An R1's lists would fill the column.
local MORE_INFO_LABELS = { I1 = { DH_GROUP_LIST = "groups" }, I2 = { ESP_TRANSFORM = "ESP" } }

local function check_place(item, tag, packet)
    local name = PARAMETERS[tag]
    if tag < packet.last_tag then
        local previous = name_of(PARAMETERS, packet.last_tag)
        warn(item, "bad_order", "%s must come before %s", name_of(PARAMETERS, tag), previous)
    end
    if name and packet.summaries[name] and not REPEATABLE[name] then
        warn(item, "repeated", "%s may appear only once", name)
    end
    if not name and tag % 2 == 1 then
        warn(item, "unknown_critical", "Parameter %d is critical and unknown", tag)
    end
    packet.last_tag = tag
end

local function dissect_contents(reader, tag, packet)
    local name, size = name_of(PARAMETERS, tag), reader.left
    local summary = (decoders[name] or opaque("parameter.contents"))(reader, packet) or ""
    packet.summaries[name] = summary
    if not reader:fits() then
        warn(reader.tree, "bad_length", "%s cannot be %d bytes long with these fields", name, size)
    elseif summary ~= "" then
        reader.tree:append_text(": " .. summary)
        local label = INFO_LABELS[name] or (MORE_INFO_LABELS[packet.type] or {})[name]
        packet.info[#packet.info + 1] = label and label .. "=" .. summary
    end
end

-- RFC 7401 §5.2.1. Returns whether the parameters could be followed to the packet's end.
local function dissect_parameters(tvb, tree, packet)
    local offset, stop = HEADER_SIZE, math.min(packet.size, tvb:len())
    while offset + 4 <= stop do
        local tag, length = tvb(offset, 2):uint(), tvb(offset + 2, 2):uint()
        local size = 11 + length - (length + 3) % 8
        local item = tree:add(fields.parameter, tvb(offset, math.min(size, stop - offset)))
        item:set_text(PARAMETERS[tag] or string.format("Parameter %d", tag))
        local frame = new_reader(tvb, offset, 4, item)
        frame:number("parameter.type", 2, "parameter.critical")
        frame:number("parameter.length", 2)
        check_place(item, tag, packet)
        if offset + size > packet.size then
            warn(item, "bad_length", "%s runs past the end of the packet", name_of(PARAMETERS, tag))
        end
        if offset + size > stop then
            return false
        end
        dissect_contents(new_reader(tvb, offset + 4, length, item), tag, packet)
        local spare = size - 4 - length
        local padding = new_reader(tvb, offset + 4 + length, spare, item):bytes("parameter.padding", spare)
        if padding and padding:bytes():tohex():find("[^0]") then
            warn(item, "bad_padding", "The padding of %s is not zero", name_of(PARAMETERS, tag))
        end
        offset = offset + size
    end
    return offset == packet.size
end

local function check_mandatory(tree, packet)
    for _, wanted in ipairs(MANDATORY[packet.type] or {}) do
        local choices, found = type(wanted) == "table" and wanted or { wanted }, false
        for _, name in ipairs(choices) do
            found = found or packet.summaries[name] ~= nil
        end
        if not found then
            warn(tree, "missing", "%s lacks %s", packet.type, table.concat(choices, " or "))
        end
    end
end

---- The checksum (RFC 7401 §5.1.1) --------------------------------------------------------------------------

local SOURCES = { Field.new("ip.src"), Field.new("ipv6.src") }
local DESTINATIONS = { Field.new("ip.dst"), Field.new("ipv6.dst") }

-- An address in `pinfo` does not give up its bytes, and in a tunnel several IP headers have one.
local function range_of(address, extractors)
    for _, extract in ipairs(extractors) do
        for _, found in ipairs({ extract() }) do
            if found.value == address then
                return found.range
            end
        end
    end
    return nil
end

local function sum_of(range)
    local sum = 0
    for high, low in range:raw():gmatch("(.)(.)") do
        sum = sum + high:byte() * 256 + low:byte()
    end
    return sum
end

-- What the field should hold, or nil if that cannot be told.
local function checksum_in_ip(tvb, pinfo, size)
    local source, destination = range_of(pinfo.net_src, SOURCES), range_of(pinfo.net_dst, DESTINATIONS)
    if not (source and destination) or size > tvb:len() then
        return nil
    end
    local pseudo_header = sum_of(source) + sum_of(destination) + IP_PROTOCOL + size
    return -(pseudo_header + sum_of(tvb(0, size)) - tvb(4, 2):uint()) % 0xFFFF
end

-- RFC 9028 §5.1.
local function checksum_in_udp()
    return 0
end

local function check_checksum(tvb, tree, expected, is_summed)
    local given = tvb(4, 2):uint()
    -- One's complement has two zeros.
    local is_good = given == expected or (is_summed and given % 0xFFFF == expected)
    local item = tree:add(fields["checksum.status"], tvb(4, 2), not expected and 2 or is_good and 1 or 0)
    item:set_generated()
    if expected and not is_good then
        warn(item, "bad_checksum", "The checksum should be 0x%04x", expected)
    end
end

---- Packets -------------------------------------------------------------------------------------------------

local function dissect_header(tvb, pinfo, tree, checksum)
    local reader = new_reader(tvb, 0, HEADER_SIZE, tree)
    local packet = { summaries = {}, info = {}, last_tag = 0 }
    packet.next_header = reader:number("next_header", 1)
    local length, length_item = reader:number("header_length", 1)
    packet.size = 8 * (length + 1)
    length_item:append_text(string.format(" (%d bytes)", packet.size))
    local kind, kind_item = reader:number("type", 1)
    packet.type = PACKET_TYPES[kind % 0x80] or string.format("Type %d", kind % 0x80)
    if not PACKET_TYPES[kind % 0x80] then
        warn(kind_item, "unknown_type", "Packet type %d is unknown", kind % 0x80)
    end
    reader:number("version", 1)
    reader:number("checksum", 2)
    check_checksum(tvb, tree, checksum(tvb, pinfo, packet.size), checksum == checksum_in_ip)
    reader:number("controls", 2, "controls.anonymous")
    for _, role in ipairs({ "sender", "receiver" }) do
        local hit = reader:bytes(role, 16)
        tree:add(fields.hit, hit):set_hidden()
        packet[role .. "_hash_size"] = HASH_SIZES[hit:range(0, 4):uint()]
    end
    return packet
end

-- A snapshot length, an ICMP error that quotes the packet, or a lone fragment is not the sender's fault.
local function check_all_here(tvb, pinfo, tree, size, sent)
    if size > sent and not (pinfo.in_error_pkt or pinfo.fragmented) then
        warn(tree, "bad_length", "The packet needs %d bytes and has %d", size, sent)
    elseif size > tvb:len() then
        warn(tree, "partial", "Only %d of %d bytes are here", tvb:len(), size)
    end
end

local function check_nothing_follows(tvb, tree, packet, sent)
    if packet.size < tvb:len() then
        tree:add(fields.trailer, tvb(packet.size))
    end
    -- RFC 7401 §5.1 lets data follow under another Next Header. What follows a probe gives it its size.
    if packet.size < sent and packet.next_header == NO_NEXT_HEADER and packet.type ~= "MTU_PROBE" then
        warn(tree, "bad_length", "%d bytes follow the end of the packet", sent - packet.size)
    end
end

-- `sent` is the length on the wire, which a buffer that Lua has cut from another does not know.
local function dissect_packet(tvb, pinfo, root, sent, checksum)
    pinfo.cols.protocol:set("HIPv2")
    local tree = root:add(hip, tvb())
    if tvb:len() < HEADER_SIZE then
        pinfo.cols.info:set("Part of a header")
        check_all_here(tvb, pinfo, tree, HEADER_SIZE, sent)
        return
    end
    local packet = dissect_header(tvb, pinfo, tree, checksum)
    tree:append_text(", " .. packet.type)
    if packet.size < HEADER_SIZE then
        warn(tree, "bad_length", "A length of %d bytes does not cover the header", packet.size)
    else
        check_all_here(tvb, pinfo, tree, packet.size, sent)
        if dissect_parameters(tvb, tree, packet) then
            check_mandatory(tree, packet)
        end
        check_nothing_follows(tvb, tree, packet, sent)
    end
    pinfo.cols.info:set(packet.type .. (packet.info[1] and " " or "") .. table.concat(packet.info, ", "))
end

---- Transports ----------------------------------------------------------------------------------------------

local ip_protocols, udp_ports = DissectorTable.get("ip.proto"), DissectorTable.get("udp.port")
local built_in = { ip = ip_protocols:get_dissector(IP_PROTOCOL), udp = udp_ports:get_dissector(UDP_PORT) }
local esp = Dissector.get("esp")

-- A dissector that finds a packet malformed says so in the tree, and Wireshark then raises that in Lua too.
local function hand_over(dissector, tvb, pinfo, root)
    pcall(dissector.call, dissector, tvb, pinfo, root)
end

local function is_other_version(tvb, start)
    return tvb:len() > start + 3 and tvb(start + 3, 1):bitfield(0, 4) ~= VERSION
end

function hip.dissector(tvb, pinfo, root)
    if is_other_version(tvb, 0) then
        hand_over(built_in.ip, tvb, pinfo, root)
    else
        dissect_packet(tvb, pinfo, root, tvb:reported_len(), checksum_in_ip)
    end
end

function in_udp.dissector(tvb, pinfo, root)
    if tvb:reported_len() == 1 and tvb:len() == 1 and tvb(0, 1):uint() == KEEPALIVE then
        pinfo.cols.protocol:set("HIPv2")
        pinfo.cols.info:set("NAT keepalive")
        root:add(in_udp, tvb()):add(keepalive_field, tvb())
    elseif tvb:len() < MARKER_SIZE or tvb(0, MARKER_SIZE):uint() ~= 0 then
        hand_over(esp, tvb, pinfo, root)
    elseif is_other_version(tvb, MARKER_SIZE) then
        hand_over(built_in.udp, tvb, pinfo, root)
    else
        root:add(in_udp, tvb(0, MARKER_SIZE)):add(marker_field, tvb(0, MARKER_SIZE))
        dissect_packet(tvb(MARKER_SIZE):tvb(), pinfo, root, tvb:reported_len() - MARKER_SIZE, checksum_in_udp)
    end
end

ip_protocols:add(IP_PROTOCOL, hip)
udp_ports:add(UDP_PORT, in_udp)
