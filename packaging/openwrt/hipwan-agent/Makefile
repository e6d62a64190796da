# hipwan-agent for OpenWrt 24.10. The folder above this one is the feed, and the checkout around it the source.

include $(TOPDIR)/rules.mk

HIPWAN_DIR:=$(realpath $(CURDIR)/../../..)
HIPWAN_MODULES:=hip/hipwan_hip hip/hipwan_keying ovs-agent/hipwan_channel ovs-agent/hipwan_agent

PKG_NAME:=hipwan-agent
PKG_VERSION:=$(shell sed -n 's/^version = //p' $(HIPWAN_DIR)/setup.cfg)
PKG_RELEASE:=1
PKG_LICENSE:=Apache-2.0
PKG_LICENSE_FILES:=LICENSE
PKG_FILE_DEPENDS:=$(addprefix $(HIPWAN_DIR)/,$(HIPWAN_MODULES))
PKG_BUILD_DEPENDS:=python3/host

# It is all Python, and is copied. A wheel would need Rust, for an engine that a router has no use for.
PYTHON3_PKG_BUILD:=0

include $(INCLUDE_DIR)/package.mk
include $(TOPDIR)/feeds/packages/lang/python/python3-package.mk

define Package/hipwan-agent
  SECTION:=net
  CATEGORY:=Network
  SUBMENU:=VPN
  TITLE:=hipwan switch: encrypted site-to-site Ethernet
  PKGARCH:=all
  DEPENDS:= \
	+openvswitch +kmod-openvswitch +kmod-openvswitch-vxlan +kmod-vxlan +kmod-dummy \
	+kmod-ipsec +kmod-ipsec4 +IPV6:kmod-ipsec6 +kmod-crypto-gcm +kmod-crypto-seqiv \
	+nftables-json +kmod-nft-netdev \
	+python3-click +python3-cryptography +python3-pyroute2 \
	+python3-light +python3-asyncio +python3-codecs +python3-ctypes +python3-email \
	+python3-logging +python3-multiprocessing +python3-openssl +python3-unittest +python3-urllib +python3-uuid
endef

define Package/hipwan-agent/description
  Makes this router a switch of a hipwan network. It enrols with a controller,
  and sets up Open vSwitch and the kernel's ESP as that tells it to.
endef

# The folder is listed so that sysupgrade keeps the switch's identity and plan.
define Package/hipwan-agent/conffiles
/etc/config/hipwan
/etc/hipwan-agent/
endef

define Build/Prepare
	$(INSTALL_DIR) $(PKG_BUILD_DIR)
	$(CP) $(addprefix $(HIPWAN_DIR)/,LICENSE $(HIPWAN_MODULES)) $(PKG_BUILD_DIR)
	$(FIND) $(PKG_BUILD_DIR) \( -name __pycache__ -o -name hipwan-esp -o -name py.typed \) -prune -exec rm -r {} +
	rm -r $(PKG_BUILD_DIR)/hipwan_hip/_cli
endef

Build/Configure:=

HIPWAN_SITE=$(PKG_INSTALL_DIR)$(PYTHON3_PKG_DIR)

# The agent reads its version from METADATA.
define Build/Compile
	$(INSTALL_DIR) $(HIPWAN_SITE)/hipwan-$(PKG_VERSION).dist-info
	$(CP) $(PKG_BUILD_DIR)/hipwan_* $(HIPWAN_SITE)
	printf 'Metadata-Version: 2.1\nName: hipwan\nVersion: $(PKG_VERSION)\n' \
		>$(HIPWAN_SITE)/hipwan-$(PKG_VERSION).dist-info/METADATA
endef

define Py3Package/hipwan-agent/install
	$(INSTALL_DIR) $(1)/usr/bin $(1)/usr/libexec $(1)/etc/config $(1)/etc/init.d $(1)/etc/uci-defaults
	$(INSTALL_BIN) ./files/hipwan-agent $(1)/usr/bin/hipwan-agent
	$(INSTALL_BIN) ./files/ovs-watch.sh $(1)/usr/libexec/hipwan-ovs-watch
	$(INSTALL_CONF) ./files/hipwan.config $(1)/etc/config/hipwan
	$(INSTALL_BIN) ./files/init.sh $(1)/etc/init.d/hipwan-agent
	$(INSTALL_BIN) ./files/uci-defaults.sh $(1)/etc/uci-defaults/90-hipwan-agent
	$(INSTALL_DIR) $(addprefix $(1)/usr/share/nftables.d/chain-pre/,input srcnat)
	$(INSTALL_DATA) ./files/input.nft $(1)/usr/share/nftables.d/chain-pre/input/50-hipwan.nft
	$(INSTALL_DATA) ./files/srcnat.nft $(1)/usr/share/nftables.d/chain-pre/srcnat/50-hipwan.nft
endef

# An upgrade leaves the data path running. procd does not wait for the agent to end, and gives it 15 s.
define Package/hipwan-agent/prerm
#!/bin/sh
[ -z "$$IPKG_INSTROOT" ] && [ "$$PKG_UPGRADE" != 1 ] || exit 0
/etc/init.d/hipwan-agent stop
uci -q delete firewall.hipwan && uci commit firewall
for pause in 1 4 15; do
	sleep $$pause
	hipwan-agent uninstall && exit 0
done
echo "hipwan-agent: this switch may still be forwarding; run 'ovs-vsctl del-br hipwan0', and reboot" >&2
exit 0
endef

define Package/hipwan-agent/postrm
#!/bin/sh
[ -n "$$IPKG_INSTROOT" ] || [ "$$PKG_UPGRADE" = 1 ] || /etc/init.d/firewall reload
exit 0
endef

$(eval $(call Py3Package,hipwan-agent))
$(eval $(call BuildPackage,hipwan-agent))
$(eval $(call BuildPackage,hipwan-agent-src))
