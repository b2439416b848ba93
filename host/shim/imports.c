/* Rewrites the slots that the dynamic loader has filled, and the symbols from which it fills them. */
#define _GNU_SOURCE
#include "imports.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct dl_phdr_info object_t;

/* The slots for `name` in `library` that hold `*old`, or anything if that is not given. */
struct change {
    const char *library, *name;
    void *const *old;
    void *new;
};

static bool is_named(const object_t *object, const char *library)
{
    return strncmp(basename(object->dlpi_name), library, strlen(library)) == 0;
}

static int copy_if_named(object_t *object, size_t size, void *wanted)
{
    (void)size;
    object_t *found = wanted;
    if (!is_named(object, found->dlpi_name))
        return false;
    *found = *object;
    return true;
}

/* Open MPI's libraries stay loaded, because this one keeps a handle or links them. */
static bool find_object(const char *library, object_t *found)
{
    found->dlpi_name = library;
    return dl_iterate_phdr(copy_if_named, found);
}

/* The first segment of that type; with `within`, the one that holds that address. */
static const Elf64_Phdr *segment(const object_t *object, Elf64_Word type, const void *within)
{
    for (const Elf64_Phdr *at = object->dlpi_phdr; at < object->dlpi_phdr + object->dlpi_phnum; at++)
        if (at->p_type == type &&
            (!within || (uintptr_t)within - object->dlpi_addr - at->p_vaddr < at->p_memsz))
            return at;
    return NULL;
}

static uintptr_t dynamic_value(const object_t *object, Elf64_Sxword tag)
{
    const Elf64_Phdr *dynamic = segment(object, PT_DYNAMIC, NULL);
    if (dynamic)
        for (const Elf64_Dyn *at = (void *)(object->dlpi_addr + dynamic->p_vaddr); at->d_tag; at++)
            if (at->d_tag == tag)
                return at->d_un.d_val;
    return 0;
}

/* The loader turns such an entry into an address only where the section is writable. */
static void *dynamic_table(const object_t *object, Elf64_Sxword tag)
{
    uintptr_t value = dynamic_value(object, tag);
    return (void *)(!value || segment(object, PT_LOAD, (void *)value) ? value : object->dlpi_addr + value);
}

/* Other threads may be calling through the word, and get the old routine or the new. */
static void overwrite(const object_t *object, const char *name, uintptr_t *word, uintptr_t value)
{
    size_t page_size = getpagesize();
    char *page = (char *)((uintptr_t)word & -page_size);
    Elf64_Word flags = segment(object, PT_LOAD, word)->p_flags;
    /* The loader protects each page whose last byte lies in that segment. */
    bool is_sealed = !(flags & PF_W) || segment(object, PT_GNU_RELRO, page + page_size - 1);
    int access = PROT_READ | (flags & PF_X ? PROT_EXEC : 0);
    if (is_sealed && mprotect(page, page_size, access | PROT_WRITE) != 0) {
        fprintf(stderr, "rucx: cannot correct Open MPI's %s in %s: mprotect: %s\n", name,
                *object->dlpi_name ? object->dlpi_name : "the program", strerror(errno));
        return;
    }
    __atomic_store_n(word, value, __ATOMIC_RELEASE);
    if (is_sealed)
        mprotect(page, page_size, access);
}

static bool is_address_slot(const Elf64_Rela *relocation)
{
    switch (ELF64_R_TYPE(relocation->r_info)) {
#if defined(__x86_64__)
    case R_X86_64_JUMP_SLOT: case R_X86_64_GLOB_DAT: case R_X86_64_64:
#elif defined(__aarch64__)
    case R_AARCH64_JUMP_SLOT: case R_AARCH64_GLOB_DAT: case R_AARCH64_ABS64:
#else
#error "list this processor's relocations that store a symbol's address"
#endif
        return relocation->r_addend == 0 && relocation->r_offset % sizeof(void *) == 0;
    default:
        return false;
    }
}

static int change_slots(object_t *object, size_t size, void *wanted)
{
    static const Elf64_Sxword TABLES[][2] = {{DT_RELA, DT_RELASZ}, {DT_JMPREL, DT_PLTRELSZ}};
    (void)size;
    const struct change *change = wanted;
    /* The replacements reach the routines that they stand for through this library's own slots. */
    if (!is_named(object, change->library) || segment(object, PT_LOAD, TABLES))
        return 0;
    const Elf64_Sym *symbols = dynamic_table(object, DT_SYMTAB);
    const char *names = dynamic_table(object, DT_STRTAB);
    for (int table = 0; table < 2; table++) {
        const Elf64_Rela *relocations = dynamic_table(object, TABLES[table][0]);
        size_t count = dynamic_value(object, TABLES[table][1]) / sizeof *relocations;
        /* Most relocations have no symbol, and those come first. */
        size_t first = TABLES[table][0] == DT_RELA ? dynamic_value(object, DT_RELACOUNT) : 0;
        for (const Elf64_Rela *at = relocations + first; at < relocations + count; at++) {
            void **slot = (void **)(object->dlpi_addr + at->r_offset);
            if (is_address_slot(at) &&
                strcmp(names + symbols[ELF64_R_SYM(at->r_info)].st_name, change->name) == 0 &&
                (!change->old || *slot == *change->old))
                overwrite(object, change->name, (uintptr_t *)slot, (uintptr_t)change->new);
        }
    }
    return 0;
}

void *rucx_loaded_library(const char *library, int flags)
{
    object_t object;
    return find_object(library, &object) ? dlopen(object.dlpi_name, RTLD_LAZY | RTLD_NOLOAD | flags) : NULL;
}

void rucx_rebind(const char *library, const char *name, void *replacement)
{
    dl_iterate_phdr(change_slots, &(struct change){library, name, NULL, replacement});
}

void *rucx_redirect(const char *library, const char *name, void *replacement)
{
    object_t object;
    void *handle = rucx_loaded_library(library, 0), *routine = handle ? dlsym(handle, name) : NULL;
    if (!routine || !find_object(library, &object))
        return NULL;
    /* Each round moves one name away, and the loader then knows the address by the next. The symbol
     * goes first, so that a slot that is filled meanwhile gets the replacement. */
    Dl_info found;
    Elf64_Sym *symbol;
    while (dladdr1(routine, &found, (void **)&symbol, RTLD_DL_SYMENT) && found.dli_saddr == routine) {
        uintptr_t offset = (uintptr_t)replacement - object.dlpi_addr;
        overwrite(&object, found.dli_sname, &symbol->st_value, offset);
        dl_iterate_phdr(change_slots, &(struct change){"", found.dli_sname, &routine, replacement});
        if (symbol->st_value != offset || routine == replacement)
            break;
    }
    return routine;
}

void rucx_supply(const char *name, void *routine)
{
    dl_iterate_phdr(change_slots, &(struct change){"", name, &(void *){NULL}, routine});
}
