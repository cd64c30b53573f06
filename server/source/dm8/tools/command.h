/* command.h: canalctl dm8. These commands run in canalctl itself, and need no daemon. */
#pragma once

/* argv[0] is "dm8". conf_dir may be NULL. Returns the exit code: 0 good, 1 failed, 64 for wrong
 * usage and 78 for a wrong configuration. */
int dm8_command(const char *conf_dir, int argc, char **argv);
