# What is installed besides the programs and the manual.

unitdir = $(prefix)/lib/systemd/system
sysusersdir = $(prefix)/lib/sysusers.d
completiondir = $(datadir)/bash-completion/completions
exampledir = $(docdir)/examples
confdir = $(sysconfdir)/canald
statedir = $(localstatedir)/lib/canald

nodist_unit_DATA = scripts/canald.service
dist_doc_DATA = README.md
dist_example_DATA = scripts/canald-alerts.yml scripts/dm8-prepare.sql
CLEANFILES += scripts/canald.service
EXTRA_DIST += LICENSE conf/canal.properties conf/example/instance.properties \
    conf/dm8/instance.properties.sample

# systemd makes a state directory only under /var/lib. Elsewhere the unit has to make its own.
scripts/canald.service: scripts/canald.service.in Makefile
	$(AM_V_GEN)$(MKDIR_P) scripts; \
	if test '$(statedir)' = /var/lib/canald; then \
	    state='StateDirectory=canald\nStateDirectoryMode=0700'; \
	else \
	    state='ExecStartPre=+/usr/bin/install -d -m 0700 -o canald -g canald $(statedir)'; \
	    state="$$state"'\nReadWritePaths=-$(statedir)'; \
	fi; \
	sed -e 's|[@]bindir@|$(bindir)|' -e "s|[@]state_directory@|$$state|" \
	    $(srcdir)/scripts/canald.service.in >$@

conf_files = canal.properties example/instance.properties dm8/instance.properties.sample

# A configuration that is there is left wholly alone: even an example that was removed stays away.
# A new one holds passwords, so only its owner and the daemon's group may read it.
install-data-local:
	$(MKDIR_P) '$(DESTDIR)$(sysusersdir)' '$(DESTDIR)$(completiondir)' '$(DESTDIR)$(localstatedir)/lib'
	$(INSTALL_DATA) $(srcdir)/scripts/canald.sysusers '$(DESTDIR)$(sysusersdir)/canald.conf'
	$(INSTALL_DATA) $(srcdir)/scripts/canalctl.bash '$(DESTDIR)$(completiondir)/canalctl'
	@if test -e '$(DESTDIR)$(confdir)/canal.properties'; then \
	    echo " keeping the configuration in $(DESTDIR)$(confdir)"; \
	else \
	    $(MKDIR_P) '$(DESTDIR)$(confdir)' && chmod 0750 '$(DESTDIR)$(confdir)' || exit; \
	    for file in $(conf_files); do \
	        to='$(DESTDIR)$(confdir)'/$$file; \
	        test -e "$$to" || { $(MKDIR_P) "$${to%/*}" && \
	            $(INSTALL_DATA) -m 0640 $(srcdir)/conf/$$file "$$to"; } || exit; \
	    done; \
	    { test -z '$(DESTDIR)' && chgrp -R canald '$(confdir)' 2>/dev/null; } || \
	        echo " for the service to read its configuration, run as root:" \
	            "systemd-sysusers && chgrp -R canald $(confdir)"; \
	fi

# An edited configuration and the state stay.
uninstall-local:
	rm -f '$(DESTDIR)$(sysusersdir)/canald.conf' '$(DESTDIR)$(completiondir)/canalctl'
	@if diff -r $(srcdir)/conf '$(DESTDIR)$(confdir)' 2>/dev/null | grep -qv '^Only in $(srcdir)/conf'; then \
	    echo " keeping the configuration in $(DESTDIR)$(confdir)"; \
	else for file in $(conf_files); do \
	    to='$(DESTDIR)$(confdir)'/$$file; \
	    rm -f "$$to"; rmdir "$${to%/*}" '$(DESTDIR)$(confdir)' 2>/dev/null; \
	done; true; fi
