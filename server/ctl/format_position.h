/* format_position.h: a position, shortened for people. --json has the whole of it. */
#pragma once

/* Appends it to the line in hand (output.h). */
void format_position(const char *position);
