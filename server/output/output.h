/* output.h */
#pragma once

#include "instance/consumer.h"
