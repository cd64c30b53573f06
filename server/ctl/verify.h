/* verify.h: canalctl verify. */
#pragma once

/* argv starts with the command's name. Returns the exit code. */
int ctl_verify(const char *conf_dir, int argc, char **argv);
