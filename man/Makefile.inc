dist_man_MANS = \
	man/jackdaw-options.7 \
	man/jackdaw-run.1 \
	man/jackdaw-scheme.1 \
	man/jackdaw-workers.3 \
	man/jackdaw.3

# The options page is kept in git, so that no build has to run a program for the target.
man_describe_options_SOURCES = man/describe-options.c
man_describe_options_LDADD = libjackdaw-internal.la

.PHONY: update-man
update-man: man/describe-options
	man/describe-options <$(srcdir)/man/jackdaw-options.7 >man/jackdaw-options.new
	mv man/jackdaw-options.new $(srcdir)/man/jackdaw-options.7
