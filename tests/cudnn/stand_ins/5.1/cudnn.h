#pragma once

#define CUDNN_MAJOR 5
#define CUDNN_MINOR 1
#define CUDNN_PATCHLEVEL 10
#define CUDNN_VERSION 5110

#include "../since_5.h"
