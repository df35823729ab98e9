import { useApiQuery } from "../api.js";
import { parseList } from "../format.js";
import { FormToggle, Input } from "../parts/form.js";
import { Text } from "../parts/text.js";
import { Picker, parseSelection } from "./picker.js";

export const Roles = ({ roles }: { roles: string[] }) => (
  <ul className="chips" aria-label="Roles">
    {roles.map((role) => (
      <li key={role}>
        <Text>{role}</Text>
      </li>
    ))}
  </ul>
);

const BUILT_IN_ROLES = ["reviewer", "requester", "auditor", "admin", "agent"];

const useRolesInUse = (path: string) =>
  useApiQuery<{ items: { roles: string[] }[] }>(path).data?.items.flatMap(({ roles }) => roles) ?? [];

/** Offers the built-in roles and those in use. A policy is code, so its other roles must be typed. */
export function RolesInput({ roles }: { roles: string[] }) {
  const options = [...BUILT_IN_ROLES, ...useRolesInUse("/v1/users"), ...useRolesInUse("/v1/keys")];
  return (
    <>
      <Picker label="Roles" name="roles" options={options} initial={roles} />
      <div>
        <FormToggle label="Define a new role">
          {() => (
            <Input
              label="New role"
              name="newRoles"
              autoCapitalize="none"
              autoFocus
              hint="Nobody has it yet. It grants nothing unless your policy names it, spelled exactly like this."
            />
          )}
        </FormToggle>
      </div>
    </>
  );
}

export const parseRoles = ({ roles, newRoles }: Record<string, string | undefined>) => [
  ...parseSelection(roles),
  ...parseList(newRoles),
];
