// A name service module, as LDAP's and SSSD's are. It knows one user, who is in two more groups.
#include <grp.h>
#include <nss.h>
#include <pwd.h>
#include <string.h>

static const struct passwd user = {"remote", "x", 4242, 4242, "Remote, a user", "/home/far away", "/bin/sh"};

enum nss_status _nss_directory_getpwuid_r(uid_t uid, struct passwd *found) {
    *found = user;
    return uid == user.pw_uid ? NSS_STATUS_SUCCESS : NSS_STATUS_NOTFOUND;
}

enum nss_status _nss_directory_getpwnam_r(const char *name, struct passwd *found) {
    return _nss_directory_getpwuid_r(strcmp(name, user.pw_name) ? 0 : user.pw_uid, found);
}

enum nss_status _nss_directory_initgroups_dyn(const char *name, gid_t skipped, long *count, long *room, gid_t **groups) {
    if (strcmp(name, user.pw_name)) return NSS_STATUS_NOTFOUND;
    for (gid_t group = 5001; group <= 5002 && *count < *room; group++)
        if (group != skipped) (*groups)[(*count)++] = group;
    return NSS_STATUS_SUCCESS;
}
