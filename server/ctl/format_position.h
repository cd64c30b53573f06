/* format_position.h: a position, shortened for people. --json has the whole of it. */
#pragma once

/* Appends it to the line in hand (output.h). */
void place_add(const char *position);
