// `plugins NAME...` loads ./NAME.so, calls NAME, unloads it and deletes it, so each takes the place of the one before.
#include "common.h"

#include <dlfcn.h>
#include <stdio.h>

int main(int count, char **arguments) {
    for (int index = 1; index < count; index++) {
        char path[100];
        snprintf(path, sizeof path, "./%s.so", arguments[index]);
        void *library = dlopen(path, RTLD_NOW);
        CHECK(library);
        ((void (*)(void))dlsym(library, arguments[index]))();
        CHECK(dlclose(library) == 0 && unlink(path) == 0);
    }
    return 0;
}
